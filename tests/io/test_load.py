from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from napari_pcle_sr import InputError, Kind, Result, psnr, save
from napari_pcle_sr.core.frames import LazyFrames
from napari_pcle_sr.io.load import apply_overrides, load_recording, open_recording
from napari_pcle_sr.io.load_options import LoadOptions

FRAMES = np.random.default_rng(0).integers(0, 256, (2, 16, 20, 3), np.uint8)


def test_reference_sets_the_grid_of_pixel_positions_for_every_source(tmp_path, fibre_recording):
    """Attaching the reference after loading fitted another grid, which lowered the PSNR."""
    positions = 0.85 * fibre_recording.bundle.positions + (1, 5)
    rows, columns = np.indices((48, 48), np.float32)
    reference, signals = (rows + 2 * columns) / 144, positions @ (1, 2) / 144
    np.savez(tmp_path / "run.npz", signals=signals, positions=positions)
    reference_path = save(reference, tmp_path / "image.tif")
    for recording in (
        open_recording(tmp_path / "run.npz", reference=reference_path),
        load_recording(tmp_path / "run.npz", LoadOptions(reference=str(reference_path))),
        load_recording(tmp_path / "run.npz", LoadOptions(reference=reference)),
        load_recording(signals, LoadOptions(positions=positions, reference=reference)),
    ):
        np.testing.assert_allclose(recording.bundle.positions, positions)
        assert psnr(Result(recording, "delaunay")[0][18:28, 20:30], reference[18:28, 20:30]) > 60


def test_strings_are_converted():
    options = LoadOptions(kind="raw", flat="flat.tif")
    assert options.kind is Kind.RAW
    assert options.flat == Path("flat.tif")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pixel_size": 0}, "pixel_size must be > 0"),
        ({"noise": np.nan}, "noise must"),
        ({"size": 4}, "size must be >= 8, got 4"),
        ({"kind": "video"}, "kind must"),
        ({"flat": 3}, "flat must be a path or an array, got int"),
        ({"calibration": FRAMES}, "calibration must be a path or a Calibration"),
        ({"positions": {}}, "positions must be a path"),
        ({"mask": "mask.png", "whole_frame": True}, "mutually exclusive"),
    ],
)
def test_invalid_option_is_named(fields, message):
    with pytest.raises(InputError, match=message):
        LoadOptions(**fields)


def test_mask_is_read_from_a_file_or_an_array(tmp_path):
    fov_mask = np.tri(16, 20, dtype=bool)
    path = save(fov_mask.astype(np.uint8), tmp_path / "mask.png")
    for mask, sources in ((fov_mask, ()), (path, (path,))):
        recording = load_recording(FRAMES, LoadOptions(mask=mask))
        assert np.array_equal(recording.field, fov_mask)
        assert recording.sources == sources
    assert load_recording(FRAMES, LoadOptions(whole_frame=True)).mask.all()


def test_inapplicable_override_is_rejected(fibre_recording):
    with pytest.raises(InputError, match="takes no noise level"):
        load_recording(FRAMES, LoadOptions(noise=0.1))
    with pytest.raises(InputError, match="takes no mask"):
        apply_overrides(fibre_recording, LoadOptions(mask=np.ones((48, 48))))
    with pytest.raises(InputError, match=r"\(8, 8\), which must equal the frame shape \(16, 20\)"):
        load_recording(FRAMES, LoadOptions(mask=np.ones((8, 8))))


def test_recording_keeps_what_is_not_overridden(fibre_recording):
    assert load_recording(fibre_recording) is fibre_recording
    unread = LazyFrames(pytest.fail, fibre_recording.frames.shape, np.float32)
    original = replace(fibre_recording, frames=unread, times=np.arange(5.0))
    recording = load_recording(original, LoadOptions(size=64, noise=0.1))
    assert (recording.bundle.shape, recording.noise) == ((64, 64), 0.1)
    assert recording.frames is unread
    assert recording.times is original.times


def test_only_read_options_require_a_reload():
    options = LoadOptions(flat="flat.tif", reference=FRAMES, noise=1)
    assert not options.requires_reload(options.select_read_options())
    assert options.select_read_options().noise is None
    assert options.requires_reload(LoadOptions(flat="flat.tif", reference=FRAMES[:1]))
