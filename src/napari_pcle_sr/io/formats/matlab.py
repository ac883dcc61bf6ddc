"""MATLAB .mat files: up to v7 through SciPy, and v7.3 through h5py."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.array_names import DATA_NAMES, METADATA_NAMES, POSITION_NAMES, SIGNAL_NAMES
from napari_pcle_sr.io.reading import (
    NUMERIC_KINDS,
    STREAMING_HINT,
    ArrayFile,
    NamedArrays,
    check_byte_count,
    prefix_errors,
    translate_read_errors,
)

DESCRIPTION = "a MATLAB file"
# Neither library has an exception type for malformed data, so these wrap only their calls.
SCIPY_ERRORS = (ValueError, TypeError, LookupError, ArithmeticError, OSError, zlib.error)
HDF5_ERRORS = (ValueError, TypeError, KeyError, OSError, RuntimeError)
NUMERIC_CLASS_PATTERN = re.compile(rb"double|single|logical|u?int\d+")
# A struct of such a name describes the instrument, so its fields are never the recording's data.
CALIBRATION_STRUCT_PATTERN = re.compile(
    r"(^|[._])(dark|flat|background|bg|calib(ration)?)(frame|field)?s?\d*[._]", re.IGNORECASE
)
MIN_IMAGE_SIDE_PX = 16
Variables = dict[str, Array | None]  # by dotted path, such as "raw.signals"; None if sparse


def read_mat(path: Path, keep_axes: bool = False) -> ArrayFile:
    """Read the numeric variables and struct fields, with time as the first axis of images.

    With `keep_axes`, the data keeps MATLAB's order of axes, which the `axes` option describes.
    """
    from scipy.io import loadmat, matlab, whosmat

    scipy_errors = (matlab.MatReadError, *SCIPY_ERRORS)
    with translate_read_errors(path, DESCRIPTION, scipy_errors), path.open("rb") as file:
        is_hdf5 = matlab.matfile_version(file)[0] == 2
        listing = [] if is_hdf5 else whosmat(file)
    if is_hdf5:
        variables = _read_hdf5_variables(path)
    else:
        check_byte_count(sum(8 * prod(shape) for _, shape, _ in listing), STREAMING_HINT)
        with translate_read_errors(path, DESCRIPTION, scipy_errors), path.open("rb") as file:
            contents = loadmat(file, spmatrix=False)
        variables = {}
        for name, value in contents.items():
            variables |= {} if name.startswith("__") else dict(_flatten_struct(name, value))
    with prefix_errors(path.name):
        return ArrayFile(_orient_arrays(_resolve_names(variables), keep_axes))


def _flatten_struct(name: str, value: Any) -> Iterator[tuple[str, Array | None]]:
    """Yield `value`, or the fields of a scalar struct recursively, by dotted path."""
    from scipy.sparse import issparse

    if issparse(value):
        yield name, None
    elif isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _flatten_struct(f"{name}.{field}", value[field].item())
    elif isinstance(value, np.ndarray):
        yield name, value


def _read_hdf5_variables(path: Path) -> Variables:
    """Read the numeric datasets of a v7.3 file, transposed from column-major order."""
    import h5py

    datasets: dict[str, Any] = {}

    def collect_dataset(name: str, item: Any) -> None:
        if name.startswith("#") or "MATLAB_sparse" in item.parent.attrs:
            return
        matlab_class = np.bytes_(item.attrs.get("MATLAB_class", b"double"))
        is_numeric = NUMERIC_CLASS_PATTERN.fullmatch(matlab_class)
        if "MATLAB_sparse" in item.attrs:
            datasets[name] = None
        elif isinstance(item, h5py.Dataset) and is_numeric and "MATLAB_empty" not in item.attrs:
            datasets[name] = item

    with (
        translate_read_errors(path, DESCRIPTION, HDF5_ERRORS),
        path.open("rb") as file,
        h5py.File(file, "r") as root,
    ):
        root.visititems(collect_dataset)
        byte_count = sum(dataset.nbytes for dataset in datasets.values() if dataset is not None)
        check_byte_count(byte_count, STREAMING_HINT)
        return {
            name.replace("/", "."): None if dataset is None else np.transpose(dataset[()])
            for name, dataset in datasets.items()
        }


def _resolve_names(variables: Variables) -> NamedArrays:
    """Key the numeric arrays by their last name. No array replaces another."""
    candidates: dict[str, NamedArrays] = defaultdict(dict)
    for dotted_path, array in variables.items():
        name = dotted_path.rpartition(".")[2].lower()
        if CALIBRATION_STRUCT_PATTERN.search(dotted_path[: dotted_path.rfind(".") + 1]):
            has_own = any(
                other.rpartition(".")[2].lower() == name
                and not CALIBRATION_STRUCT_PATTERN.search(other)
                for other in variables
            )
            if has_own or name not in METADATA_NAMES - {"times"}:
                continue
        if array is None and name in DATA_NAMES:
            raise InputError(f"The variable '{name}' is sparse; save full({name}) instead.")
        if array is not None and array.dtype.kind in NUMERIC_KINDS and array.size:
            candidates[name][dotted_path] = array
    arrays: NamedArrays = {}
    for name, by_path in candidates.items():
        first, *others = [by_path[name]] if name in by_path else by_path.values()
        if all(np.array_equal(first, other, equal_nan=True) for other in others):
            arrays[name] = first
        elif name in DATA_NAMES or name in METADATA_NAMES:
            raise InputError(
                f"{len(by_path)} different variables are named '{name}'; save the one to open as"
                f" a top-level variable '{name}'."
            )
        else:
            arrays |= by_path
    return arrays


def _orient_arrays(arrays: NamedArrays, keep_axes: bool) -> NamedArrays:
    """Move time to the first axis of each image stack, and drop singleton axes."""
    has_positions = any(name in arrays for name in (*POSITION_NAMES, "x", "col"))
    oriented = {}
    for name, array in arrays.items():
        is_kept = name in SIGNAL_NAMES or ((has_positions or keep_axes) and name != "reference")
        oriented[name] = np.squeeze(array if is_kept else _move_time_first(array))
    # A reference of three grey frames has the shape of one colour image.
    reference = oriented.get("reference")
    data_shapes = [array.shape for name, array in oriented.items() if name not in METADATA_NAMES]
    has_three_frames = any(len(shape) == 2 and 3 in shape for shape in data_shapes)
    if reference is not None and reference.shape[2:] == (3,) and has_three_frames:
        oriented["reference"] = np.moveaxis(reference, -1, 0)
    return oriented


def _move_time_first(array: Array) -> Array:
    """Reorder MATLAB's (h, w, t) and (h, w, c, t). An (h, w, 3) array is one colour image.

    A stack saved from NumPy keeps time first. It is recognised by a first axis that is too short
    for an image, by square frames after that axis, or by its colour axis.
    """
    if array.ndim < 3 or min(array.shape[:2]) < MIN_IMAGE_SIDE_PX:
        return array
    height, width, depth = array.shape[:3]
    is_time_last = (
        depth in (1, 3) if array.ndim > 3 else depth != 3 and not height != width == depth
    )
    return np.moveaxis(array, -1, 0) if is_time_last else array
