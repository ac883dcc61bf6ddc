import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.io import savemat

from napari_pcle_sr import InputError, as_recording, open_layout, open_recording, save_recording
from napari_pcle_sr.io.signals import read_named_arrays


def save_mat_v73(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file[name] = np.atleast_2d(value).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("suffix", [".pcle", ".npz"])
def test_saved_recording_round_trips(tmp_path, fibre_recording, suffix):
    reference, times = np.ones((5, 48, 48), np.float32), np.array([0, 1, 2, 4, 5.0])
    original = replace(fibre_recording, reference=reference, pixel_size=0.5, times=times)
    reloaded = open_recording(save_recording(original, tmp_path / f"run{suffix}"))
    assert np.array_equal(reloaded.frames, fibre_recording.frames)
    assert np.array_equal(reloaded.bundle.positions, fibre_recording.bundle.positions)
    assert np.array_equal(reloaded.reference, reference)
    assert (reloaded.bundle.shape, reloaded.pixel_size, [*reloaded.times]) == (
        (48, 48),
        0.5,
        [*times],
    )


@pytest.mark.parametrize("write", [savemat, save_mat_v73])
@pytest.mark.parametrize("name", ["x and y", "xy", "pos", "positions"])
def test_matlab_is_one_based_with_time_last(tmp_path, fibre_recording, write, name):
    positions = fibre_recording.bundle.positions
    xy = positions[:, ::-1] + 1
    named = {"x and y": {"X": xy[:, 0], "Y": xy[:, 1]}, "positions": {name: positions}}
    variables = {"I": fibre_recording.frames.T, "shape": [48, 48], **named.get(name, {name: xy})}
    write(tmp_path / "run.mat", variables)
    recording = open_recording(tmp_path / "run.mat")
    assert np.array_equal(recording.frames, fibre_recording.frames)
    assert recording.bundle.positions == pytest.approx(positions)
    assert bool(recording.notes) == name.startswith("pos")


def test_each_recording_takes_the_positions_named_after_it(tmp_path, fibre_recording):
    positions = fibre_recording.bundle.positions
    np.save(tmp_path / "probe1_positions.npy", positions[:99])
    np.save(tmp_path / "probe12_positions.npy", positions)
    np.save(tmp_path / "probe12.npy", fibre_recording.frames)
    recording = open_recording(tmp_path / "probe12.npy")
    assert recording.notes == ("Positions from probe12_positions.npy.",)
    assert len(open_layout(tmp_path / "probe1_positions.npy")) == 99


def test_colour_signals_are_one_frame(fibre_recording):
    recording = as_recording(fibre_recording.frames[:3].T, positions=fibre_recording.bundle)
    assert recording.frames.shape == (1, len(fibre_recording.bundle), 3)


def test_memmap_slice_reads_at_its_offset(tmp_path):
    np.save(tmp_path / "stack.npy", stack := np.arange(5 * 64.0).reshape(5, 8, 8))
    recording = as_recording(np.load(tmp_path / "stack.npy", mmap_mode="r")[2:], kind="pcle")
    assert np.array_equal(list(recording.frames), stack[2:])


def test_a_large_archive_stays_on_disk(tmp_path, fibre_recording):
    signals = np.random.default_rng(0).random((30_000, len(fibre_recording.bundle)), np.float32)
    np.savez(tmp_path / "long.npz", positions=fibre_recording.bundle.positions, signals=signals)
    frames = open_recording(tmp_path / "long.npz").frames
    assert not isinstance(frames, np.ndarray)
    assert np.array_equal(frames[29_876], signals[29_876])


def test_truncated_npy_opens_complete_frames(tmp_path, fibre_recording):
    np.save(path := tmp_path / "run.npy", fibre_recording.frames)
    path.write_bytes(path.read_bytes()[:-10])
    recording = open_recording(path, positions=fibre_recording.bundle)
    assert np.array_equal(list(recording.frames), fibre_recording.frames[:4])
    assert "cut short" in recording.notes[0]


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    arrays(
        st.sampled_from(["u1", ">i2", "<f4", ">f8", "?"]),
        st.lists(st.integers(1, 5), min_size=1, max_size=3).map(tuple),
    ),
    st.sampled_from("CF"),
    st.sampled_from([np.save, np.savez, np.savez_compressed]),
)
def test_any_array_is_read_as_numpy_wrote_it(tmp_path_factory, array, order, write):
    path = tmp_path_factory.mktemp("a") / ("a.npy" if write is np.save else "a.npz")
    write(path, np.asarray(array, order=order))
    np.testing.assert_array_equal(*read_named_arrays(path).arrays.values(), array)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"signals": np.ones(77)}, "77 signals per frame for"),
        ({"positions": np.ones((2, 2))}, "at least 3"),
        ({"positions": np.arange(300.0).reshape(-1, 2)}, "on one line"),
        ({"positions": np.ones((150, 3))}, "two columns"),
        ({"positions": None}, "no fibre positions"),
        ({"positions": np.zeros((1_000_001, 2), bool)}, "limit of 1,000,000"),
        ({"shape": [9000, 9000]}, "over the limit"),
        ({"reference": np.ones((20, 30))}, "30 x 20, but a result is 48 x 48"),
        ({"times": [0, 1]}, "one value for each of 5 frames"),
        ({"pcle_version": 99}, "newer version"),
        ({"signals": None, "a": np.ones(9), "b": np.ones(9)}, "name one 'signals'"),
        ({"signals": np.array([{}, []], object)}, "no signals"),
    ],
)
def test_invalid_signals_raise_input_error(tmp_path, fibre_recording, changes, message):
    valid_arrays = {
        "signals": fibre_recording.frames,
        "positions": fibre_recording.bundle.positions,
        "shape": (48, 48),
    }
    np.savez(
        tmp_path / "bad.npz", **{k: v for k, v in (valid_arrays | changes).items() if v is not None}
    )
    with pytest.raises(InputError, match=message) as exception_info:
        open_recording(tmp_path / "bad.npz")
    assert "bad.npz" in str(exception_info.value)


def test_a_header_over_the_limit_is_not_read(tmp_path):
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\2\0\xff\xff\xff\xff")
    with pytest.raises(InputError, match="header is over the limit"):
        open_recording(tmp_path / "a.npy")


def test_header_declaring_terabytes_allocates_nothing(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive, archive.open("a.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=r"huge\.npz is damaged"):
        open_recording(tmp_path / "huge.npz")


@pytest.mark.parametrize(
    "write", [np.savez_compressed, lambda path, **arrays: savemat(path, arrays)]
)
def test_eagerly_loaded_file_has_a_size_limit(tmp_path, monkeypatch, write):
    path = tmp_path / ("a.npz" if write is np.savez_compressed else "a.mat")
    write(path, signals=np.ones(200))
    monkeypatch.setattr("napari_pcle_sr.io.reading.MAX_LOADED_BYTES", 1000)
    with pytest.raises(InputError, match=r"over the limit .*; save it as \.npy"):
        open_recording(path)
