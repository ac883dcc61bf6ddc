import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from napari_pcle_sr import InputError, open_recording
from napari_pcle_sr.io.sequences import open_frames


def save_mat_v73(path, variables):
    def write_variables(group, variables):
        for name, value in variables.items():
            if isinstance(value, dict):
                write_variables(group.create_group(name), value)
            elif sparse.issparse(value):
                matrix = group.create_group(name)
                matrix.attrs["MATLAB_sparse"] = value.shape[0]
                matrix.update(data=value.data, ir=value.indices, jc=value.indptr)
            else:
                group[name] = np.atleast_2d(value).T

    with h5py.File(path, "w", userblock_size=512) as file:
        write_variables(file, variables)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.fixture(params=[savemat, save_mat_v73])
def write_mat(request, tmp_path):
    def write_mat(**variables):
        request.param(tmp_path / "a.mat", variables)
        return tmp_path / "a.mat"

    return write_mat


@pytest.mark.parametrize(
    "shape", [(2, 24, 32), (4, 24, 32), (40, 24, 32), (3, 24, 32, 1), (5, 24, 32, 3)], ids=str
)
def test_image_stack_has_time_last(write_mat, shape):
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    path = write_mat(stack=np.moveaxis(frames, 0, -1))
    assert np.array_equal(list(open_recording(path, kind="pcle").frames), frames.squeeze())


@pytest.mark.parametrize("shape", [(1, 24, 32, 3), (5, 24, 32), (20, 32, 32), (20, 24, 32, 3)])
def test_colour_image_and_numpy_order_are_kept(write_mat, shape):
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert np.array_equal(list(open_frames(write_mat(stack=frames.squeeze()))), frames)


@pytest.mark.parametrize("frame_count", [3, 4, 5])
def test_reference_has_time_last(write_mat, fibre_recording, frame_count):
    reference = np.random.default_rng(0).random((frame_count, 48, 48))
    path = write_mat(
        signals=fibre_recording.frames[:frame_count].T,
        positions=fibre_recording.bundle.positions,
        reference=np.moveaxis(reference, 0, -1),
    )
    assert np.array_equal(list(open_recording(path).reference), reference)


@pytest.mark.parametrize("name", ["signals", "data", "counts"])
def test_calibration_struct_and_sparse_matrix_are_not_the_data(write_mat, fibre_recording, name):
    signals = fibre_recording.frames
    path = write_mat(
        adjacency=sparse.eye(signals.shape[1], format="csc"),
        background={"signals": 2 * signals},
        run={"raw": {name: signals}},
        dark={"signals": 0 * signals},
        calib={"positions": fibre_recording.bundle.positions},
    )
    assert np.array_equal(open_recording(path).frames, signals)


def test_ambiguous_or_sparse_signals_are_refused(write_mat, fibre_recording):
    signals, positions = fibre_recording.frames, fibre_recording.bundle.positions
    path = write_mat(before={"signals": signals}, after={"signals": 2 * signals}, pos=positions)
    with pytest.raises(InputError, match=r"^a\.mat: 2 different variables are named 'signals'"):
        open_recording(path)
    with pytest.raises(InputError, match=r"is sparse; save full\(signals\)"):
        open_recording(write_mat(signals=sparse.csc_matrix(signals), pos=positions))


@pytest.mark.parametrize(("axes", "time_axis"), [("TYX", 0), ("YXT", 2)])
def test_axes_describe_the_array_as_it_is_stored(write_mat, axes, time_axis):
    frames = np.random.default_rng(0).integers(0, 256, (20, 24, 32), np.uint8)
    path = write_mat(stack=np.moveaxis(frames, 0, time_axis))
    assert np.array_equal(list(open_recording(path, kind="pcle", axes=axes).frames), frames)
