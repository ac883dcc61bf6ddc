"""Identify fibre signals and positions among a file's named arrays."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, cast

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, LazyFrames
from napari_pcle_sr.core.limits import check_fibre_count
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.fibre.calibration import Calibration
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.io.array_names import DATA_NAMES, METADATA_NAMES, POSITION_NAMES, SIGNAL_NAMES
from napari_pcle_sr.io.directories import ARRAY_SUFFIXES, TABLE_SUFFIXES
from napari_pcle_sr.io.formats.memmap import stream_memmap
from napari_pcle_sr.io.readers import get_reader
from napari_pcle_sr.io.reading import ArrayFile, FileError, NamedArrays, prefix_errors
from napari_pcle_sr.simulation.options import DEFAULT_SIZE_PX

MIN_GRID_COVERAGE = 0.75  # fraction of a reference's side that pixel positions must span


@dataclass(frozen=True, eq=False)
class FibrePositions:
    """Fibre positions as a file stores them, in any unit."""

    points: Array  # (n, 2), row and column
    shape: tuple[int, int] | None = None  # of the grid, if `points` is in its pixels
    unit_um: float | None = None
    notes: tuple[str, ...] = ()

    def create_bundle(
        self, size: int | None, reference_shape: tuple[int, ...] | None
    ) -> tuple[Bundle, float]:
        """Place the fibres on an output grid.

        Parameters
        ----------
        size : int or None
            Side of the grid in pixels. None selects `shape`, or a size from the fibre count.
        reference_shape : (h, w) or None
            Used as the grid if `shape` is None and `points` spans most of it.

        Returns
        -------
        bundle : Bundle
        units_per_pixel : float
        """
        shape = self.shape
        if not shape and reference_shape and len(self.points):
            low, high = self.points.min(0), self.points.max(0)
            is_inside = (low > -1).all() and (high < reference_shape).all()
            if is_inside and ((high - low) / reference_shape).max() > MIN_GRID_COVERAGE:
                shape = reference_shape[0], reference_shape[1]
        if shape and size in (None, max(shape)):
            return Bundle(self.points, shape), 1.0
        return Bundle.fit(self.points, size)


def is_table(path: Path) -> bool:
    """Return whether `path` has the suffix of a text table."""
    return path.suffix.lower() in TABLE_SUFFIXES


def uses_numpy_conventions(path: Path) -> bool:
    """Return whether pairs are (row, column) and (n, 3) is colour: not in tables or MATLAB."""
    return not is_table(path) and path.suffix.lower() != ".mat"


def read_named_arrays(path: Path) -> ArrayFile:
    """Read a NumPy, MATLAB, .pcle or text file."""
    suffixes = (*ARRAY_SUFFIXES, *TABLE_SUFFIXES)
    content = get_reader(path).function(path, False) if path.suffix.lower() in suffixes else None
    if not isinstance(content, ArrayFile):
        raise FileError(f"{path.name} must end in {' or '.join(suffixes)}.")
    return content


def read_positions(path: Path) -> FibrePositions:
    """Read fibre positions from a calibration, an array file or a table."""
    with prefix_errors(path.name):
        if path.suffix.lower() == ".pclecal":
            bundle = Calibration.load(path).bundle
            return FibrePositions(bundle.positions, bundle.shape)
        arrays = read_named_arrays(path).arrays
        if positions := find_positions(arrays, path):
            return positions
        if len(arrays) != 1:
            raise InputError("The file holds no fibre positions: name them x and y, or positions.")
        points, notes = _parse_coordinate_pairs("", next(iter(arrays.values())), path)
        return FibrePositions(points, notes=notes)


def open_layout(path: str | Path, size: int | None = None) -> Bundle:
    """Open a probe's fibre layout.

    Parameters
    ----------
    path : path
        A calibration, or any file that holds fibre positions.
    size : int, optional
        Side of the output grid in pixels. Default: the file's grid, or from the fibre count.

    Returns
    -------
    Bundle
    """
    with prefix_errors(Path(path).name):
        return read_positions(Path(path)).create_bundle(size, None)[0]


def resolve_layout(
    layout: Path | Bundle | None, fibre_count: int, size: int | None, seed: int
) -> Bundle:
    """Open the file `layout`, or generate a layout of `fibre_count` fibres if it is None."""
    if layout is None:
        return generate_layout(fibre_count, size or DEFAULT_SIZE_PX, seed)
    return open_layout(layout, size) if isinstance(layout, Path) else layout


def find_positions(arrays: NamedArrays, path: Path) -> FibrePositions | None:
    """Find the positions among `arrays` by name. The suffix of `path` sets the conventions."""
    rows, columns = arrays.get("y", arrays.get("row")), arrays.get("x", arrays.get("col"))
    notes: tuple[str, ...] = ()
    if name := next((name for name in POSITION_NAMES if name in arrays), None):
        points, notes = _parse_coordinate_pairs(name, arrays[name], path)
    elif rows is not None and columns is not None:
        if rows.size != columns.size:
            raise InputError(f"x has {columns.size:,} values, but y has {rows.size:,}.")
        check_fibre_count(rows.size)
        points = np.column_stack([rows.ravel(), columns.ravel()]).astype(float)
        points -= _get_index_origin(path)
    else:
        return None
    shape = None
    if "shape" in arrays:
        sides = arrays["shape"].ravel()
        if len(sides) != 2 or not np.isfinite(sides).all():
            raise InputError("shape must be two finite numbers: a height and a width.")
        shape = int(sides[0]), int(sides[1])
    unit_um = np.ravel(arrays.get("pixel_size", arrays.get("unit", 0)))[0]
    return FibrePositions(points, shape, float(unit_um) if 0 < unit_um < np.inf else None, notes)


def find_data_array(arrays: NamedArrays) -> Array:
    """Find the array of signals or frames: by name, or else as the only candidate."""
    candidates = [
        name for name in arrays if name not in METADATA_NAMES and prod(arrays[name].shape) > 4
    ]
    names = (
        [name for name in SIGNAL_NAMES if name in arrays][:1]
        or [name for name in candidates if name in DATA_NAMES]
        or candidates
        or [name for name in arrays if name in DATA_NAMES]
    )
    if not names:
        raise InputError("The file holds no signals.")
    if len(names) > 1:
        raise InputError(f"Any of {len(names)} arrays may be the data; name one 'signals'.")
    return arrays[names[0]]


def orient_signals(
    values: Any, fibre_count: int, allow_colour: bool = True, axes: str | None = None
) -> Frames:
    """Reorder the axes of fibre signals to (t, n[, c]).

    Parameters
    ----------
    values : array-like
        Of shape (n,), (t, n[, c]) or (n[, c], t).
    fibre_count : int
    allow_colour : bool, default True
        Read (n, 3) as one colour frame, not as three grey frames.
    axes : str, optional
        The order of N (fibres), T (time) and C (channels). Default: inferred from the shape.

    Returns
    -------
    Frames
    """
    if axes and ("N" not in axes or len(axes) != len(values.shape)):
        raise InputError(
            f"axes must hold N, and one letter for each axis of the signals' shape {values.shape},"
            f" got {axes!r}."
        )
    is_lazy = isinstance(values, LazyFrames) and values.shape[1:2] == (fibre_count,)
    if is_lazy and axes in (None, "TN", "TNC"):
        return cast(Frames, values)
    signals = np.asanyarray(values)
    shape = signals.shape
    if axes:
        signals = signals.transpose([axes.index(axis) for axis in "TNC" if axis in axes])
        signals = signals if "T" in axes else signals[None]
    elif shape == (fibre_count,) or (allow_colour and shape == (fibre_count, 3) != (3, 3)):
        signals = signals[None]
    elif fibre_count not in shape:
        signal_count = max(shape, default=1)
        raise InputError(
            f"There are {signal_count:,} signals per frame for {fibre_count:,} fibres."
        )
    elif shape[0] == fibre_count != shape[1]:  # time last, as in MATLAB
        signals = np.moveaxis(signals, -1, 0)
    return stream_memmap(signals)


def _get_index_origin(path: Path) -> int:
    """Return 1 for MATLAB's one-based pixel indices, and 0 otherwise."""
    return int(path.suffix.lower() == ".mat")


def _parse_coordinate_pairs(name: str, array: Array, path: Path) -> tuple[Array, tuple[str, ...]]:
    """Convert pairs to (row, column), with a note if their order is assumed."""
    if array.ndim != 2 or 2 not in array.shape:
        raise InputError(f"Fibre positions must be two columns or two rows, got {array.shape}.")
    check_fibre_count(array.size // 2)
    pairs = np.array(array if array.shape[1] == 2 else array.T, float)
    is_numpy = uses_numpy_conventions(path)
    if name == "xy" or not (is_numpy or name == "positions"):
        pairs, order = pairs[:, ::-1] - _get_index_origin(path), "x, y"
    else:
        order = "row, column"
    note = f"The positions in {path.name} are taken as {order}."
    return pairs, () if is_numpy or name == "xy" else (note,)
