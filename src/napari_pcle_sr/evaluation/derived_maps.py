"""Scalar maps that are computed from a `FrameComparison` and displayed beside its images."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from napari_pcle_sr.core.frames import Array, to_grey
from napari_pcle_sr.data.source_frames import render_voronoi_frames, resize_nearest
from napari_pcle_sr.evaluation.comparison import Comparison, FrameComparison
from napari_pcle_sr.methods.fusion import WINDOW_LENGTH
from napari_pcle_sr.quality.disagreement import LIMIT, disagreement

# Dark grey up to the limit, then a step to orange, so that only marked pixels have a hue.
DISAGREEMENT_COLOURS = (
    *(f"#{3 * f'{4 * level:02x}'}" for level in range(16)),
    *["darkorange"] * 8,
    *["yellow"] * 8,
)
DIFFERENCE_COLOURS = ("dodgerblue", "black", "orange")
SUPPORT_COLOURS = ("black", "purple", "teal", "mediumseagreen", "yellow")


@dataclass(frozen=True)
class DerivedMap:
    """How to compute a map, and how to display it."""

    label: str
    input_labels: tuple[str, ...]  # the images that `compute` reads
    compute: Callable[[FrameComparison], Array]  # float32, on the output grid
    contrast_limits: tuple[float, float]
    colours: tuple[str, ...]  # evenly spaced over `contrast_limits`
    colormap_name: str


def create_difference_map(comparison: Comparison, first: str, second: str) -> DerivedMap:
    """Return the map of the image labelled `second` minus `first`, in the data's units."""

    def compute_difference(frame: FrameComparison) -> Array:
        first_image, second_image = (
            resize_nearest(to_grey(frame.images[label]), comparison.shape)
            for label in (first, second)
        )
        return np.where(comparison.field, second_image - first_image, np.float32(0))

    lower, upper = comparison.contrast_limits
    max_difference = (upper - lower) / 10
    return DerivedMap(
        f"{second} \N{MINUS SIGN} {first}",
        (first, second),
        compute_difference,
        (-max_difference, max_difference),
        DIFFERENCE_COLOURS,
        "signed",
    )


def create_disagreement_map(comparison: Comparison, method: str) -> DerivedMap:
    """Return the map of the `disagreement` between the result of `method` and the data."""
    return DerivedMap(
        f"{method}: disagreement",
        (method,),
        lambda frame: disagreement(comparison.recording, frame.images[method], frame.index),
        (0, 2 * LIMIT),
        DISAGREEMENT_COLOURS,
        "marks",
    )


def create_pattern_map(comparison: Comparison, method: str) -> DerivedMap:
    """Return the map of the gains that `method` divides out; 1 where it changes nothing."""
    recording = comparison.recording

    def render_pattern(frame: FrameComparison) -> Array:
        if (pattern := recording.fixed_pattern) is None:
            return comparison.field.astype(np.float32)
        gains = pattern.gains.mean(-1)
        if recording.modality.has_fibres:
            gains = render_voronoi_frames(gains[None], recording.bundle)[0]
        return np.asarray(gains * comparison.field)

    return DerivedMap(
        "fixed pattern", (method,), render_pattern, (0.5, 1.5), ("black", "white"), "gain"
    )


def create_support_map(comparison: Comparison, method: str) -> DerivedMap:
    """Return the map of the number of frames that `method` used at each pixel."""
    return DerivedMap(
        f"{method}: frames used",
        (method,),
        lambda frame: comparison.get_result(method).support(frame.index),
        (0, WINDOW_LENGTH),
        SUPPORT_COLOURS,
        "few to many",
    )
