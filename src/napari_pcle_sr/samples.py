"""Sample recordings, made from two images that scikit-image bundles, so they open offline.

The colon section is from the Center for Microscopy and Molecular Imaging (no known copyright
restrictions); the retina is Mikael Häggström's (CC0).
"""

from dataclasses import replace
from functools import cache

import numpy as np
from skimage import data

from napari_pcle_sr.core.frames import Array, LazyFrames, to_grey
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.fibre.calibration import calibrate
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.simulation.fibre import render_camera_frame, simulate

GRID_SIZE_PX = 320
CAPSULE_SIZE_PX = 240
FIBRE_COUNT = 9000


def tissue() -> Array:
    """Return colonic glands, (512, 512) in [0, 1], inverted to resemble fluorescence."""
    return 1 - to_grey(data.immunohistochemistry()) / 255


def fibre_signals(frames: int = 24) -> Recording:
    """Return `frames` frames of signals from a probe moving over `tissue`, with a reference."""
    bundle = generate_layout(FIBRE_COUNT, GRID_SIZE_PX)
    recording = simulate(tissue(), bundle, motion="path", frames=frames)
    return replace(recording, name="Sample: fibre signals")


def flat_field() -> Array:
    """Return a raw frame, (640, 640), of the sample bundle under uniform illumination."""
    bundle = generate_layout(FIBRE_COUNT, GRID_SIZE_PX)
    return render_camera_frame(np.ones(len(bundle), np.float32), bundle)


def raw_frames(frames: int = 24) -> Recording:
    """Return `frames` raw frames of the same probe, calibrated on `flat_field`."""
    simulated, flat = fibre_signals(frames), flat_field()
    camera_frames = LazyFrames(
        cache(lambda index: render_camera_frame(simulated.signals[index], simulated.bundle)),
        (frames, *flat.shape),
        flat.dtype,
    )
    calibration = calibrate(flat, size=GRID_SIZE_PX)
    return Recording(Kind.RAW, camera_frames, "Sample: raw frames", calibration=calibration)


def capsule_clip(frames: int = 24) -> Recording:
    """Return `frames` RGB frames of a circular view moving over a retina, in place of mucosa."""
    scene, size = data.retina()[::2, ::2], CAPSULE_SIZE_PX
    fov_mask = np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) < size / 2 - 2
    angles = np.linspace(0, 2 * np.pi, frames, endpoint=False)
    offsets = np.column_stack([200 + 40 * np.sin(angles), 130 - 40 * np.cos(angles)]).astype(int)
    crops = np.stack([scene[top : top + size, left : left + size] for top, left in offsets])
    return Recording(Kind.CAPSULE, crops * fov_mask[..., None], "Sample: capsule clip")
