"""Findings, their drawings, and the measurements that those give.

A point is (row, column) in pixels of the recording, whatever the size of the image that is shown.
On a mosaic, points are relative to the position of its first frame.
"""

from math import dist, pi
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from pydantic import FiniteFloat, NonNegativeInt, model_validator

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.validation import ValidatedModel

if TYPE_CHECKING:
    from napari_pcle_sr.evaluation.comparison import Comparison
    from napari_pcle_sr.mosaicking.stitching import Mosaic

DrawingShape = Literal["arrow", "circle", "line"]
Point = tuple[FiniteFloat, FiniteFloat]
FindingKey = tuple[int, int]  # the frame, and the last frame of its mosaic or -1

DRAWING_COLOUR = "#ffe600"
ARROWHEAD_FRACTION = 0.025  # of the image's longer side
END_TICK_FRACTION = 0.008


class ImageExtent(NamedTuple):
    """The rectangle that an image covers, from edge to edge, in pixels of the recording."""

    top: float
    left: float
    height: float
    width: float


class Drawing(ValidatedModel):
    """A shape on a frame or a mosaic.

    Parameters
    ----------
    shape : {"arrow", "circle", "line"}
        A line is a measurement.
    start, end : (row, column)
        An arrow points at `end`. A circle has its centre at `start` and passes through `end`.
    """

    shape: DrawingShape
    start: Point
    end: Point

    @property
    def length_px(self) -> float:
        """The distance from `start` to `end`."""
        return dist(self.start, self.end)

    def format_length(self, pixel_size: float | None) -> str:
        """Format the length in µm, or in px if `pixel_size` (µm per pixel) is None."""
        length = self.length_px * (pixel_size or 1)
        return f"{length:.{int(length < 100)}f} {'µm' if pixel_size else 'px'}"

    def compute_polylines(self, extent: ImageExtent) -> list[Array]:
        """Return the outline as polylines, (n, 2), with line ends in proportion to `extent`."""
        start, end = complex(*self.start), complex(*self.end)
        unit = (end - start) / (self.length_px or 1) * max(extent.height, extent.width)
        if self.shape == "circle":
            lines = [start + (end - start) * np.exp(1j * np.linspace(0, 2 * pi, 65))]
        elif self.shape == "arrow":
            left, right = end - ARROWHEAD_FRACTION * unit * np.exp([0.45j, -0.45j])
            lines = [np.array([start, end]), np.array([left, end, right])]
        else:
            tick = END_TICK_FRACTION * unit * np.array([1j, -1j])
            lines = [np.array([start, end]), start + tick, end + tick]
        return [np.column_stack([line.real, line.imag]) for line in lines]

    def get_label_position(self, extent: ImageExtent) -> tuple[float, float]:
        """Return the centre of the length's label: beside the line, and inside `extent`."""
        start, end = complex(*self.start), complex(*self.end)
        normal = 1j * (end - start) / (self.length_px or 1)
        normal *= -1 if normal.real > 0 else 1
        size = max(extent.height, extent.width)
        half_size = np.array([0.03, 0.075]) * size  # of the label
        position = np.add(self.start, self.end) / 2 + half_size * (normal.real, normal.imag)
        corner = np.array(extent[:2])
        row, column = np.clip(position, corner + half_size, corner + extent[2:] - half_size)
        return float(row), float(column)


class Finding(ValidatedModel):
    """A marked frame or mosaic.

    Parameters
    ----------
    frame : int
        The frame's index, or that of the mosaic's first frame.
    note : str, optional
        Plain text.
    drawings : sequence of Drawing, optional
    mosaic_last_frame : int, optional
        If set, the finding is on the mosaic of the frames from `frame` to this one.
    """

    frame: NonNegativeInt
    note: str = ""
    drawings: tuple[Drawing, ...] = ()
    mosaic_last_frame: int | None = None

    @model_validator(mode="after")
    def _check_frame_order(self) -> Self:
        if (last := self.mosaic_last_frame) is not None and last <= self.frame:
            raise ValueError(f"mosaic_last_frame must be > frame ({self.frame}), got {last}.")
        return self

    @property
    def key(self) -> FindingKey:
        """What identifies the finding in its review, and sorts findings by time."""
        return self.frame, -1 if self.mosaic_last_frame is None else self.mosaic_last_frame

    def format_measurements(self, pixel_size: float | None) -> list[str]:
        """Format the length of each line. `pixel_size` is in µm per pixel of the recording."""
        lines = (drawing for drawing in self.drawings if drawing.shape == "line")
        return [line.format_length(pixel_size) for line in lines]

    def format_position(self, times: Array | None) -> str:
        """Describe the frame with its time, or the mosaic's frames."""
        if self.mosaic_last_frame is not None:
            return f"Mosaic of frames {self.frame}-{self.mosaic_last_frame}"
        time_text = "" if times is None else f", {format_time(times[self.frame] - times[0])}"
        return f"Frame {self.frame}{time_text}"


def format_time(seconds: float) -> str:
    """Format a time as m:ss.s, or as h:mm:ss.s from one hour."""
    minutes, tenths = divmod(round(10 * float(seconds)), 600)
    prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{prefix}:{tenths / 10:04.1f}"


def get_frame_extent(comparison: Comparison) -> ImageExtent:
    """Return the extent that all of a comparison's images cover."""
    top, left = (comparison.origin - comparison.step / 2).tolist()
    height, width = comparison.shape
    return ImageExtent(top, left, height * comparison.step, width * comparison.step)


def get_mosaic_extent(comparison: Comparison, mosaic: Mosaic) -> ImageExtent:
    """Return the extent of a mosaic, in which the centre of its first frame keeps its position."""
    frame_extent, step = get_frame_extent(comparison), comparison.step
    centre = (np.array(comparison.shape) - 1) / 2
    shift = mosaic.poses[0] @ (*centre, 1) - centre
    top, left = (frame_extent[:2] - shift * step).tolist()
    return ImageExtent(top, left, mosaic.image.shape[0] * step, mosaic.image.shape[1] * step)


def create_mosaic_finding(mosaic: Mosaic) -> Finding:
    """Return a finding on `mosaic` with no note and no drawings."""
    return Finding(frame=int(mosaic.frames[0]), mosaic_last_frame=int(mosaic.frames[-1]))


def stitch_finding_mosaic(comparison: Comparison, finding: Finding) -> Mosaic:
    """Stitch the mosaic that `finding` is on, with the comparison's last method.

    Raises
    ------
    InputError
        If its first frame starts no mosaic, as may happen with other settings.
    """
    from napari_pcle_sr.mosaicking.stitching import iter_mosaics

    (first, last), method = finding.key, comparison.methods[-1]
    options = comparison.get_method_options(method)
    mosaic = next(iter_mosaics(comparison.recording, range(first, last + 1), method, options), None)
    if mosaic is None or mosaic.frames[0] != first:
        raise InputError(f"Frames {first}-{last} form no mosaic with the current settings.")
    return mosaic
