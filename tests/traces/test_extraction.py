import csv
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.traces.motion import iter_transforms

BUNDLE = generate_layout(1800, 128)
ROWS, COLUMNS = np.mgrid[:128, :128]
CELL_MASK = np.hypot(ROWS - 50, COLUMNS - 70) < 8
LABELS = 3 * (np.hypot(ROWS - 50, COLUMNS - 70) < 5) + 7 * (np.hypot(ROWS - 80, COLUMNS - 40) < 7)
ACTIVITY = np.array([0, 0, 0, 0.5, 0.2, 0.1, 0, 0, 0])
CHANNELS = (sr.Channel("GCaMP", (0, 255, 0)), sr.Channel("=static", (255, 0, 0)))
SHIFTS = np.random.default_rng(0).uniform(-9, 9, (9, 2)) * (np.arange(9) > 0)[:, None]


def render_frames(shifts):
    """Return (t, h, w, 2) images of tissue with one cell that is active in channel 0."""
    tissue = 50 + 100 * ndimage.gaussian_filter(samples.tissue()[:128, :128], 1) + 100 * CELL_MASK
    images = (np.dstack([tissue * (1 + dff * CELL_MASK), 2 * tissue]) for dff in ACTIVITY)
    pairs = zip(images, np.broadcast_to(shifts, (9, 2)), strict=True)
    return np.stack(
        [ndimage.shift(each, (*shift, 0), order=1, mode="nearest") for each, shift in pairs]
    )


def create_recording(shifts=0):
    signals = render_frames(shifts).reshape(9, -1, 2)[:, BUNDLE.pixel_indices]
    return sr.Recording(
        "signals", signals, layout=BUNDLE, channels=CHANNELS, times=np.arange(9) / 4
    )


@pytest.fixture(scope="module")
def recording():
    return create_recording()


def test_fibre_traces_are_the_signals(recording):
    traces = sr.extract_traces(recording)
    np.testing.assert_allclose(traces.intensity, recording.frames, 1e-6)
    np.testing.assert_allclose(traces.positions, BUNDLE.positions)


def test_region_shows_its_own_activity_in_its_own_channel(recording):
    traces = sr.extract_traces(recording, LABELS)
    expected = np.zeros((9, 2, 2))
    expected[:, 0, 0] = ACTIVITY
    assert traces.numbers.tolist() == [3, 7]
    np.testing.assert_allclose(traces.dff, expected, atol=1e-5)
    traces = sr.extract_traces(recording, LABELS, baseline_frames=[3])
    np.testing.assert_allclose(traces.dff[:, 0, 0], (1 + ACTIVITY) / 1.5 - 1, atol=1e-5)


@pytest.mark.parametrize("has_fibres", [True, False])
def test_motion_correction_follows_the_cell(has_fibres):
    moving = create_recording(SHIFTS) if has_fibres else sr.Recording("pcle", render_frames(SHIFTS))
    errors = [
        np.abs(
            sr.extract_traces(moving, LABELS == 3, correct_motion=flag, baseline_frames=[0]).dff[
                :, 0
            ]
            - np.c_[ACTIVITY, 0 * ACTIVITY]
        ).max()
        for flag in (False, True)
    ]
    assert errors[0] > 0.2
    assert errors[1] < 0.03


def test_unmatched_frames_and_regions_out_of_view_have_no_value():
    moving = create_recording(np.outer(np.arange(9), [0, 2]))
    moving.frames[1] = np.random.default_rng(0).random(moving.frames[1].shape)
    edge = [(58, 112), (70, 112), (70, 122), (58, 122)]
    traces = sr.extract_traces(moving, [edge, np.subtract(edge, (0, 60))], correct_motion=True)
    is_missing = np.isnan(traces.intensity[..., 0])
    assert is_missing[[0, 1, 8]].tolist() == [[False, False], [True, True], [True, False]]
    assert "did not match frame 0" in traces.notes[0]


def test_missing_fibres_are_left_out_and_a_dark_baseline_has_no_dff(recording):
    signals = np.where(np.arange(len(BUNDLE))[:, None] % 2, np.nan, [5.0, 0.0])[None]
    traces = sr.extract_traces(replace(recording, frames=signals, times=None), LABELS)
    np.testing.assert_array_equal(traces.intensity[0, 0], [5, 0])
    np.testing.assert_array_equal(traces.dff[0, 0], [0, np.nan])


def test_region_between_fibres_takes_the_nearest(recording):
    labels = np.zeros(128 * 128, int)
    labels[pixel := np.setdiff1d(np.flatnonzero(CELL_MASK), BUNDLE.pixel_indices)[40]] = 1
    distances = np.linalg.norm(BUNDLE.positions - divmod(pixel, 128), axis=1)
    traces = sr.extract_traces(recording, labels.reshape(128, 128))
    np.testing.assert_allclose(
        traces.intensity[:, 0], recording.frames[:, distances.argmin()], 1e-6
    )


def test_regions_from_files(recording, tmp_path):
    Image.fromarray(LABELS.astype(np.uint8)).save(tmp_path / "labels.png")
    box = [(45, 65), (45, 75), (55, 75), (55, 65)]
    lines = [f"0,ellipse,{index},0,{row},{column}" for index, (row, column) in enumerate(box)]
    header = "index,shape-type,vertex-index,axis-0,axis-1,axis-2"
    (tmp_path / "shapes.csv").write_text("\n".join([header, *lines]))
    for name in ("labels.png", "shapes.csv"):
        traces = sr.extract_traces(recording, tmp_path / name)
        np.testing.assert_allclose(traces.dff[:, 0, 0], ACTIVITY, atol=1e-5)
    with pytest.raises(sr.InputError, match="is an input"):
        sr.save_traces(traces, tmp_path / "shapes.csv", overwrite=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"regions": LABELS[:9]}, r"regions.shape \(9, 128\)"),
        ({"regions": 0 * LABELS}, "regions is empty"),
        ({"regions": LABELS / 2}, "integer labels"),
        ({"regions": [[(0, 0), (3, 0), (0, 3)]]}, "Region 1 has no pixel"),
        ({"regions": [[1, 2]]}, "A polygon must be"),
        ({"baseline_frames": [9]}, "no frame 9"),
    ],
)
def test_invalid_arguments(recording, arguments, message):
    with pytest.raises(sr.InputError, match=message):
        sr.extract_traces(recording, **arguments)


def test_images_need_regions():
    with pytest.raises(sr.InputError, match="set regions"):
        sr.extract_traces(sr.Recording("pcle", render_frames(0)))


def test_csv_holds_every_value_and_keeps_names_as_text(recording, tmp_path):
    traces = sr.extract_traces(recording, LABELS)
    traces.intensity[8, 1, 1] = np.nan
    path = sr.save_traces(traces, tmp_path / "a.csv")
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    assert [rows[13][key] for key in ("frame", "time_s", "region", "channel")] == [
        *("3", "0.75", "3", "'=static")
    ]
    for key, expected in (("intensity", traces.intensity), ("dff", traces.dff)):
        values = [float(row[key] or "nan") for row in rows]
        np.testing.assert_allclose(values, expected.ravel(), 1e-6)
    assert rows[-1]["intensity"] == ""


def test_motion_is_tracked_while_cells_are_seven_times_brighter():
    rng = np.random.default_rng(0)
    centres, is_active = rng.uniform(0, 128, (40, 1, 2)), rng.random((9, 40)) < 0.2
    cells = np.exp(-np.square(BUNDLE.positions - SHIFTS[:, None, None] - centres).sum(-1) / 18)
    signals = 0.2 + ((1 + 6 * is_active[..., None]) * cells).sum(1)
    transforms = iter_transforms(sr.Recording("signals", signals, layout=BUNDLE), 0)
    shifts = [(transform @ (64, 64, 1))[:2] - 64 for transform in transforms]
    np.testing.assert_allclose(shifts, SHIFTS, atol=BUNDLE.pitch / 2)
