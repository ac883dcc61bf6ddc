"""The gains of `live` and `fusion` under real tissue motion, and the changes that they preserve.

python benchmarks/real_motion.py CLIP_DIRECTORY

Each pCLE clip, reduced, is the reference that a simulated probe records.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import typer
from common import print_header, print_row
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr.benchmarking.options import BenchmarkOptions
from napari_pcle_sr.core.frames import Array, stack_frames
from napari_pcle_sr.data.selection import drop_repeated_frames
from napari_pcle_sr.simulation.appearance import add_spots, generate_smooth_field
from napari_pcle_sr.simulation.fibre import record_references

SIZE_PX, FIBRE_COUNT = 256, 7000
CLIP_FRAME_COUNT, SCORED_FRAME_COUNT = 48, 16
METHODS = ("live", "fusion")
BASELINES = {"signals": "delaunay", "pcle": "source"}
LABELS = {"signals": "Signals", "pcle": "Export"}
FRAME_COUNT, ONSET_INDEX, DECAY_FRAMES = 21, 10, 3
CENTRES = np.stack(np.meshgrid(*[np.arange(68, 190, 40)] * 2), -1).reshape(-1, 2).astype(float)


def load_clip(path: Path) -> sr.Recording:
    """Load a clip's start in [0, 1], without its fixed pattern, which is no part of the tissue."""
    clip = sr.open_recording(path)
    indices = drop_repeated_frames(clip, range(min(len(clip), 3 * CLIP_FRAME_COUNT)))
    frames = stack_frames(clip.corrected_signals, indices[:CLIP_FRAME_COUNT])
    frames = (frames / clip.effective_full_scale).clip(0, 1)
    return sr.Recording(clip.kind, frames, mask=clip.field, merge_repeats=False)


def report_gains(directory: Path, seed: int) -> None:
    """Print the mean gain over the baseline, and the worst frame of `fusion` against `live`."""
    clips = [load_clip(path) for path in sorted(directory.iterdir())]
    for kind, baseline in BASELINES.items():
        options = BenchmarkOptions(
            kind=kind,
            fibres=FIBRE_COUNT,
            size=SIZE_PX,
            noise=("usual", "low"),
            scored_frames=SCORED_FRAME_COUNT,
            seed=seed,
        )
        psnrs = defaultdict(list)
        for row in sr.benchmark_methods(clips, [baseline, *METHODS], options).rows:
            psnrs[row.condition.split()[-1], row.method].append(row.scores["PSNR"])
        for noise in options.noise:
            source, live, fused = (np.array(psnrs[noise, name]) for name in (baseline, *METHODS))
            gains = (float((values - source).mean()) for values in (live, fused))
            label = f"{LABELS[kind]}, {noise} noise: gain in dB"
            print_row(label, *gains, f"{(fused - live).min():+.2f}")


def reconstruct_change(
    bundle: sr.Bundle, plain: Array, change: Array, method: str, seed: int
) -> Array:
    """Return what adding `change` to the references adds to the result, with equal noise."""
    gains = np.random.default_rng(seed).normal(1, 0.05, len(bundle))
    recordings = (
        record_references(references, bundle, gains, 0.03, seed)
        for references in (plain + change, plain)
    )
    changed, unchanged = (
        stack_frames(sr.Result(recording, method), range(len(plain))) for recording in recordings
    )
    return changed - unchanged


def report_transients(bundle: sr.Bundle, speed_px: int, seed: int) -> None:
    """Cells 10 px across brighten by 10% and decay, while the probe moves along a row."""
    rng, shape = np.random.default_rng(seed), (SIZE_PX, SIZE_PX)
    cells = np.zeros(shape, np.float32)
    add_spots(cells, CENTRES, np.full(len(CENTRES), 5 / 2**0.5), np.ones(len(CENTRES)), 8)
    texture = ndimage.gaussian_filter(rng.normal(size=shape), 3, mode="wrap")
    scene = (0.3 + texture) * (1 - cells) + 0.6 * cells
    times = np.arange(FRAME_COUNT) - ONSET_INDEX
    plain, masks = (
        np.stack([np.roll(image, speed_px * time, 1) for time in times]) for image in (scene, cells)
    )
    trace = np.where(times < 0, 0, 0.06 * np.exp(-times / DECAY_FRAMES))
    shares = [
        (reconstruct_change(bundle, plain, masks * trace[:, None, None], method, seed) * masks).sum(
            (1, 2)
        )
        / (0.06 * np.square(cells).sum())
        for method in METHODS
    ]
    label = f"Transient, {f'{speed_px} px a frame' if speed_px else 'probe at rest'}"
    print_row(f"{label}: share of the peak", *(float(row[ONSET_INDEX]) for row in shares), "")
    early_shares = (float(row[:ONSET_INDEX].max()) for row in shares)
    print_row(f"{label}: share shown before it", *early_shares, "")


def report_puncta(bundle: sr.Bundle, seed: int) -> None:
    """Spots of 10% contrast and a sigma of 2.5 px, on plain ground, in a single frame."""
    spots, shares = np.zeros((SIZE_PX, SIZE_PX), np.float32), []
    add_spots(spots, CENTRES, np.full(len(CENTRES), 2.5), np.full(len(CENTRES), 0.05))
    for trial_seed in range(seed, seed + 8):
        ground = generate_smooth_field(np.random.default_rng(trial_seed), spots.shape, 40)
        change = reconstruct_change(bundle, 0.5 + 0.02 * ground[None], spots, "live", trial_seed)
        shares.append(change[0][*CENTRES.astype(int).T].mean() / 0.05)
    print_row("Faint spot in one frame: share of the peak", float(np.mean(shares)), "", "")


def main(directory: Path, seed: int = 0) -> None:
    """`directory` holds exported pCLE clips."""
    print_header("Case", "`live`", "`fusion`", "Worst frame, dB over `live`")
    report_gains(directory, seed)
    bundle = sr.generate_layout(FIBRE_COUNT, SIZE_PX, seed)
    for speed_px in (0, 4):
        report_transients(bundle, speed_px, seed)
    report_puncta(bundle, seed)


if __name__ == "__main__":
    typer.run(main)
