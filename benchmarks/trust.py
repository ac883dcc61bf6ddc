"""Do the checks that need no reference agree with the reference?

    python benchmarks/trust.py IMAGE_DIRECTORY [RECORDING...]

Simulates recordings from the images. Reports how often the hold-out error ranks two methods as
PSNR does, and what the disagreement map marks. For each real RECORDING, reports the share marked.
"""

import io
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from common import round_trip_mpeg, to_uint8
from PIL import Image
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr.core.frames import Array, stack_frames
from napari_pcle_sr.fibre.layouts import CELL_AREA, generate_layout
from napari_pcle_sr.imaging.bicubic import downsample_frame
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.quality.disagreement import LIMIT
from napari_pcle_sr.simulation.fibre import render_camera_frame
from napari_pcle_sr.training.datasets.images import load_images

FRAMES, MIDDLE = 9, 4
NOISES = {"none": (0, 0), "low": (0.02, 0.01), "usual": (0.05, 0.03), "high": (0.1, 0.08)}
PITCHES = (2.9, 3.7, 4.8)
MARGIN = 0.3  # dB
CONTRASTS = (0.05, 0.1, 0.2)  # of white
SCALE = 3


def generate_bundle(pitch: float, size: int) -> sr.Bundle:
    return generate_layout(round(np.pi / 4 * (size / pitch) ** 2 / CELL_AREA), size)


def simulate_references(image: Array, bundle: sr.Bundle, moving: bool = True) -> Array:
    references = sr.simulate(image, bundle, motion="path", frames=FRAMES).reference
    return stack_frames(references, range(FRAMES) if moving else [MIDDLE] * FRAMES)


def simulate_signals(
    references: Array, bundle: sr.Bundle, noise: str, seed: int, spot: bool = False
) -> Array:
    """Simulate fibre signals; `spot` gives Gaussian cores, which the checks do not assume."""
    if spot:
        blurred = ndimage.gaussian_filter(references, 0.25 * bundle.pitch, axes=(1, 2))
        clean = np.stack([ndimage.map_coordinates(b, bundle.positions.T, order=1) for b in blurred])
    else:
        clean = bundle.sampling(references.reshape(len(references), -1))
    (gain, fresh), rng = NOISES[noise], np.random.default_rng(seed)
    return np.float32(clean * rng.normal(1, gain, len(bundle)) + rng.normal(0, fresh, clean.shape))


def report_ranking(images: list[Array], size: int, seed: int) -> None:
    rng, bundles = (
        np.random.default_rng(seed),
        {pitch: generate_bundle(pitch, size) for pitch in PITCHES},
    )
    agreed = defaultdict(list)
    for image, noise, pitch in product(images, NOISES, PITCHES):
        bundle, (dark, still, spot) = bundles[pitch], rng.random(3) < 1 / 3
        references = simulate_references((1 - image) ** 2 if dark else image, bundle, not still)
        signals = simulate_signals(references, bundle, noise, rng.integers(2**31), spot)
        recording = sr.Recording(sr.Kind.SIGNALS, signals, layout=bundle)
        psnr, errors = {}, {}
        for method in list_methods(recording.kind):
            result = sr.Result(recording, method.name)
            estimate, hold_out = result[MIDDLE], sr.HoldOut(result)
            psnr[method] = sr.psnr(estimate, references[MIDDLE], mask=bundle.field)
            errors[method] = (
                hold_out.score(MIDDLE, image=estimate),
                hold_out.prediction_error(MIDDLE),
            )
        for better, worse in permutations(psnr, 2):
            if (gap := psnr[better] - psnr[worse]) < MARGIN:
                continue
            groups = ["all", f"noise: {noise}", f"pitch: {pitch} px"]
            groups += ["gap under 1 dB"] * bool(gap < 1) + ["Gaussian cores"] * bool(spot)
            if better.looks_ahead or worse.looks_ahead:
                groups.append(f"with fusion, {'at rest' if still else 'moving'}")
            for group in groups:
                agreed[group].append(np.less(errors[better], errors[worse]))

    print(f"{'Ranked as by PSNR':24}{'pairs':>7}{'hold-out':>10}{'left-out fibres alone':>23}")
    for group, pairs in sorted(agreed.items()):
        score, plain = np.mean(pairs, 0)
        print(f"{group:24}{len(pairs):7}{score:10.1%}{plain:23.1%}")


def simulate_recordings(
    references: Array, bundle: sr.Bundle, noise: str, seed: int
) -> Iterator[sr.Recording]:
    """Yield one scene in each modality."""
    signals = simulate_signals(references, bundle, noise, seed)
    yield sr.Recording(sr.Kind.SIGNALS, signals, layout=bundle)
    raw = np.stack([render_camera_frame(frame, bundle) for frame in signals])
    yield sr.Recording(sr.Kind.RAW, raw, calibration=bundle.get_cached(calibrate_bundle))
    scanned = round_trip_mpeg(to_uint8(sr.reconstruct(signals, bundle, "delaunay")))
    yield sr.Recording(sr.Kind.PCLE, scanned, mask=bundle.field, merge_repeats=False)
    small = downsample_frame(references[MIDDLE], SCALE)
    small = small + np.random.default_rng(seed).normal(0, NOISES[noise][1] / 3, small.shape)
    yield sr.Recording(sr.Kind.CAPSULE, np.stack([round_trip_jpeg(to_uint8(small))] * FRAMES))


def calibrate_bundle(bundle: sr.Bundle) -> sr.Calibration:
    return sr.calibrate(render_camera_frame(np.ones(len(bundle)), bundle), size=bundle.shape[0])


def round_trip_jpeg(frame: Array) -> Array:
    Image.fromarray(frame).save(file := io.BytesIO(), "jpeg", quality=75)
    return np.asarray(Image.open(file))


def find_marked_pixels(recording: sr.Recording, image: Array, index: int = MIDDLE) -> Array:
    return sr.disagreement(recording, image, index) > LIMIT


def measure_false_positives(
    recording: sr.Recording, indices: list[int]
) -> Iterator[tuple[str, float]]:
    """Yield each method with the fraction of the field of view marked in its results."""
    for method in list_methods(recording.kind):
        result = sr.Result(recording, method.name, sr.Options(scale=SCALE))
        share = np.mean([find_marked_pixels(recording, result[index], index) for index in indices])
        yield method.name, share / recording.field.mean()


def report_detection(images: list[Array], size: int, seed: int) -> None:
    """Cells are discs four pitches across: four of a capsule frame's pixels."""
    bundle = generate_bundle(PITCHES[0], size)
    centres = np.zeros(bundle.shape, bool)
    centres[24::48, 24::48] = True
    centres &= ndimage.binary_erosion(bundle.field, iterations=24)
    discs = ndimage.distance_transform_edt(~centres) <= 2 * bundle.pitch
    labels, count = ndimage.label(discs)

    def find_marked_cells(recording: sr.Recording, image: Array) -> Array:
        return ndimage.maximum(find_marked_pixels(recording, image), labels, range(1, count + 1))

    false_positives, detections = defaultdict(list), defaultdict(list)
    for number, image in enumerate(images):
        references, noise = simulate_references(image, bundle), list(NOISES)[number % len(NOISES)]
        sign = -1 if image.mean() > 0.5 else 1  # so that a cell is not clipped away
        for recording in simulate_recordings(references, bundle, noise, seed + number):
            for name, share in measure_false_positives(recording, [MIDDLE]):
                false_positives[recording.kind.label, name].append(share)

        plain = list(simulate_recordings(references, bundle, "usual", seed + number))
        results = [sr.Result(one, "live", sr.Options(scale=SCALE))[MIDDLE] for one in plain]
        for contrast in CONTRASTS:
            cells = np.float32(sign * contrast * discs)
            real = simulate_recordings(references + cells, bundle, "usual", seed + number)
            for without, result, with_cells in zip(plain, results, real, strict=True):
                kind, white = without.kind.label, 255
                if without.kind.has_fibres:  # raw frames read in the camera's units
                    white = without.signals[MIDDLE].mean() / plain[0].signals[MIDDLE].mean()
                detections[kind, "painted", contrast].extend(
                    find_marked_cells(without, result + white * cells)
                )
                detections[kind, "erased", contrast].extend(find_marked_cells(with_cells, result))

    print(f"\n{'Marked in honest results':34}{'mean':>8}{'worst':>8}")
    for (kind, name), shares in false_positives.items():
        print(f"{kind:20}{name:14}{np.mean(shares):8.3%}{max(shares):8.3%}")
    title = f"Marked, of {count * len(images)} cells"
    print(f"\n{title:34}", *(f"{contrast:7.0%}" for contrast in CONTRASTS))
    for kind, change in dict.fromkeys(key[:2] for key in detections):
        shares = (f"{np.mean(detections[kind, change, contrast]):7.0%}" for contrast in CONTRASTS)
        print(f"{kind:20}{change:14}", *shares)


def main(
    directory: Path,
    real: Annotated[list[Path] | None, typer.Argument()] = None,
    size: Annotated[int, typer.Option(help="Pixels a side; a multiple of 48.")] = 384,
    seed: int = 0,
) -> None:
    images = load_images([directory])
    report_ranking(images, size, seed)
    report_detection(images, size, seed)
    for path in real or ():
        recording = sr.open_recording(path)
        indices = np.linspace(0, len(recording) - 1, 5, dtype=int).tolist()
        shares = (
            f"{name} {share:.3%}" for name, share in measure_false_positives(recording, indices)
        )
        print(f"\nMarked in {path.name}:", ", ".join(shares))


if __name__ == "__main__":
    typer.run(main)
