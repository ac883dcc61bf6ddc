"""PSNR and SSIM of the fibre methods and of mosaics, on recordings simulated from images.

python benchmarks/fibre_quality.py IMAGE_DIRECTORY [--layout FILE]
"""

from pathlib import Path

import numpy as np
import typer
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr.benchmarking.formatting import format_markdown
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.training.datasets.images import load_images

SIZE = 512


def measure_closed_path_error(image: Array, bundle: sr.Bundle, rng: np.random.Generator) -> float:
    """Return the largest position error in pixels over 200 frames of a closed path."""
    reach, turn = (min(image.shape) - 1.2 * SIZE) / 2, np.linspace(0, 2 * np.pi, 200)
    path = np.divide(image.shape, 2) + reach * np.c_[np.sin(turn), np.cos(turn)]
    spins = np.exp(1j * np.radians(10) * np.sin(2 * turn))
    rows, columns = np.indices(bundle.shape) - (SIZE - 1) / 2
    spline, gains = ndimage.spline_filter(image), rng.normal(1, 0.05, len(bundle))
    signals, references, marks = [], [], np.argwhere(bundle.field)[::997]
    for middle, spin in zip(path, spins, strict=True):
        coordinates = (rows + 1j * columns) * spin + complex(*middle)
        view = ndimage.map_coordinates(
            spline, [coordinates.real, coordinates.imag], prefilter=False
        )
        clean = bundle.sampling(view.reshape(1, -1))[0]
        signals.append(np.float32(clean * gains + rng.normal(0, 0.03, len(bundle))))
        references.append(coordinates[*marks.T])
    recording = sr.Recording(sr.Kind.SIGNALS, np.stack(signals), layout=bundle)
    (mosaic,) = sr.mosaic(recording, method="delaunay")
    placed = mosaic.poses @ np.c_[marks, np.ones(len(marks))].T
    # The mosaic as a whole may lie anywhere, at any angle; its scale must be right.
    ours, true = (z - z.mean() for z in (placed[:, 0] + 1j * placed[:, 1], np.array(references)))
    return float(np.abs(ours * np.exp(1j * np.angle(np.vdot(ours, true))) - true).max())


def main(directory: Path, layout: Path | None = None, seed: int = 0) -> None:
    """The images should have 1,000 pixels a side or more."""
    images = load_images([directory])
    bundle = sr.open_layout(layout, SIZE) if layout else sr.generate_layout(28_000, SIZE, seed)
    for kind in ("signals", "pcle"):
        options = sr.BenchmarkOptions(kind=kind, layout=bundle, noise="usual,none,high", seed=seed)
        print(format_markdown(sr.benchmark_methods(directory, options=options)))
    errors = [
        measure_closed_path_error(image, bundle, np.random.default_rng(seed))
        for image in images[::2]
    ]
    print("\nWorst error on a closed path, px:", ", ".join(f"{error:.2f}" for error in errors))


if __name__ == "__main__":
    typer.run(main)
