from dataclasses import replace

import numpy as np
import pytest
import tifffile
from fixtures.burnt_in import COLUMNS, FOV_MASKS, PINK, ROWS, create_clip, draw_text
from scipy.ndimage import binary_dilation, binary_erosion
from skimage import data
from typer.testing import CliRunner

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.cli import app
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.data.redaction import describe_redaction
from napari_pcle_sr.pictures import side_by_side

DISC = FOV_MASKS["disc"]


def paint_region(region, colour):
    surround = np.zeros((256, 256, 3))
    surround[region] = colour
    return surround


SURROUNDS = {
    "grey": 64,
    "white": 255,
    "blue": (16, 32, 96),
    "gradient": np.linspace(0.3, 1, 256)[:, None, None] * (40, 80, 160),
    "banner": paint_region(np.s_[:44], (32, 56, 120)),
    "side panel": paint_region(np.s_[10:246, 220:], 64),
}


def redact_frames(frames, **options):
    recording = sr.redact_recording(sr.Recording("capsule", frames), sr.RedactionOptions(**options))
    return stack_frames(recording.frames, range(len(frames)))


def assert_only_text_is_redacted(frames, anonymous_frames, min_visible_fraction=0.85):
    redacted = redact_frames(frames)
    assert (is_ink := (frames != anonymous_frames).any(-1)).any()
    assert not redacted[is_ink].any()
    assert (redacted == frames).all(-1)[:, DISC].mean() > min_visible_fraction


@pytest.mark.parametrize("frame_count", [1, 6])
@pytest.mark.parametrize("shape", FOV_MASKS)
@pytest.mark.parametrize("surround", SURROUNDS)
def test_fov_is_found_on_any_surround(surround, shape, frame_count):
    frames = draw_text(create_clip(frame_count, shape, SURROUNDS[surround], PINK), (60, 4))
    fov_mask = sr.Recording("capsule", frames).field
    assert fov_mask[binary_erosion(FOV_MASKS[shape], iterations=3)].all()
    assert not fov_mask[~binary_dilation(FOV_MASKS[shape], iterations=3)].any()


def test_motion_separates_the_fov_from_a_photograph():
    frames = create_clip(surround=data.astronaut()[:256, :256])
    assert (sr.Recording("pcle", frames).field != DISC).mean() < 0.01


@pytest.mark.parametrize("frame_count", [1, 6])
@pytest.mark.parametrize("colour", ["white", "yellow", "black"])
@pytest.mark.parametrize("position", [(5, 120), (80, 120)], ids=["over the edge", "inside"])
def test_text_over_tissue_is_redacted(position, colour, frame_count):
    frames = create_clip(frame_count, surround=64, tint=PINK)
    assert_only_text_is_redacted(draw_text(frames, position, colour=colour), frames)


@pytest.mark.parametrize("frame_count", [1, 6])
@pytest.mark.parametrize("text", ["11/11/1971", "1171127", "Jill Till"])
def test_text_of_single_strokes_is_redacted(text, frame_count):
    frames = create_clip(frame_count)
    assert_only_text_is_redacted(draw_text(frames, (90, 120), text), frames)


def test_faint_short_text_is_redacted_over_moving_tissue():
    frames = create_clip(12)
    watermarked = np.uint8(0.7 * frames + 0.3 * draw_text(frames, (100, 120), "M 54y") + 0.5)
    assert_only_text_is_redacted(watermarked, frames)


@pytest.mark.parametrize("background", [0, 120])
def test_title_card_is_blanked(background):
    frames = create_clip(40)
    frames[7] = draw_text(np.full_like(frames[:1], background), (70, 90), "Jane Doe\n\n\nF")
    redacted = redact_frames(frames)
    assert not redacted[7].any()
    np.testing.assert_array_equal(np.delete(redacted, 7, 0), np.delete(frames, 7, 0))


@pytest.mark.parametrize(("position", "size"), [((90, 90), 10), ((8, 120), 15), ((100, 190), 15)])
def test_running_clock_is_redacted(position, size):
    frames = create_clip(12)
    named = [
        draw_text(frame[None], position, f"11:18:{7 * index % 60:02}.{index % 10}", size=size)
        for index, frame in enumerate(frames)
    ]
    assert_only_text_is_redacted(np.concatenate(named), frames)


def test_caption_in_one_frame_is_redacted():
    named = (frames := create_clip(20)).copy()
    named[9:10] = draw_text(frames[9:10], (80, 120))
    assert_only_text_is_redacted(named, frames, 0.99)


@pytest.mark.parametrize(
    "image",
    [data.immunohistochemistry(), data.cell(), data.microaneurysms()],
    ids=["histology", "cell", "retina"],
)
def test_tissue_without_text_is_kept(image):
    np.testing.assert_array_equal(redact_frames(image[None]), image[None])


@pytest.mark.parametrize(("kind", "method"), [("pcle", "fusion"), ("capsule", "live")])
def test_saved_result_does_not_depend_on_the_text(kind, method, tmp_path):
    """Two names in one box give identical files, so nothing leaks by fusion or ringing."""
    options, outputs = sr.RedactionOptions(boxes=[(100, 60, 150, 200)]), []
    for name in ("DOE Jane", "ROE Mary"):
        frames = draw_text(create_clip(3), (90, 118), name)[..., 0]
        result = sr.Result(sr.Recording(kind, frames), method)
        path = sr.save(result, tmp_path / f"{name}.tif", redaction=options)
        outputs.append(tifffile.imread(path))
    assert outputs[0].any()
    np.testing.assert_array_equal(*outputs)


def test_mosaic_command_does_not_depend_on_the_text(tmp_path):
    mosaics = []
    for name in ("DOE Jane", "ROE Mary"):
        path = sr.save(draw_text(create_clip(3), (90, 118), name)[..., 0], tmp_path / f"{name}.tif")
        output_path = path.with_stem(f"mosaic of {name}")
        arguments = ["mosaic", str(path), "-o", str(output_path), "--redact", "108,70,146,180"]
        assert CliRunner().invoke(app, arguments).exit_code == 0
        mosaics.append(tifffile.imread(output_path))
    np.testing.assert_array_equal(*mosaics)


def test_white_text_over_raw_frames_is_redacted():
    recording = samples.raw_frames()
    frames = stack_frames(recording.frames, range(2))
    frames = np.uint8(frames * (150 / frames.max()))
    named = replace(recording, frames=draw_text(frames, (250, 300), size=20), times=None)
    redacted = sr.redact_recording(named).frames[1]
    assert not redacted[named.frames[1] != frames[1]].any()
    assert (redacted == frames[1]).mean() > 0.97


def test_bar_target_is_kept():
    frames = np.zeros((1, 128, 128), np.uint8)
    frames[:, 40:70, 20:110] = 200 * (np.arange(90) % 12 < 5)
    np.testing.assert_array_equal(redact_frames(frames), frames)


def test_boxes_apply_with_keep_outside():
    frames = draw_text(create_clip(1), (60, 4))
    expected = frames.copy()
    expected[:, 100:120, 90:140] = 0
    redacted = redact_frames(frames, keep_outside=True, boxes=[(100, 90, 120, 140)])
    np.testing.assert_array_equal(redacted, expected)


@pytest.mark.parametrize("sample", ["fibre_signals", "raw_frames"])
def test_box_on_fibre_data_is_in_result_pixels(sample):
    recording = getattr(samples, sample)()
    centre = recording.field.shape[0] // 2
    options = sr.RedactionOptions(boxes=[(centre - 40, centre, centre, centre + 60)])
    image = sr.Result(sr.redact_recording(recording, options), "delaunay")[0]
    original = sr.Result(recording, "delaunay")[0]
    assert image[centre - 32 : centre - 8, centre + 8 : centre + 52].max() <= 0
    np.testing.assert_allclose(
        image[centre + 10 :], original[centre + 10 :], atol=0.02 * image.max()
    )


@pytest.mark.parametrize(
    ("box", "message"),
    [((9, 0, 5, 5), "top < bottom"), ((300, 0, 310, 5), "outside"), ((0, 0, 256, 256), "whole")],
)
def test_invalid_box_is_refused(box, message):
    with pytest.raises(sr.InputError, match=message):
        redact_frames(create_clip(1), boxes=[box])


def test_statement_names_only_what_is_redacted():
    def describe_frames(frames, **options):
        return describe_redaction(sr.Recording("pcle", frames), sr.RedactionOptions(**options))

    frames = create_clip()
    assert describe_frames(frames) == "Redacted: everything outside the field of view."
    assert describe_frames(frames, keep_outside=True) == "Burnt-in text is kept."
    cropped = frames[:, 64:192, 64:192]
    assert describe_frames(cropped).startswith("No surround or fixed text was detected")
    assert describe_frames(draw_text(cropped, (10, 50)), boxes=[(0, 0, 4, 4)]) == (
        "Redacted: text detected in the image; 1 selected box."
    )


def test_self_test_montage_hides_text_in_every_pane():
    frames = draw_text(create_clip(3, tint=(1, 0.7, 0.5)), (80, 120))
    comparison = sr.Comparison(sr.Recording("capsule", frames), ["bicubic"], self_test=True)
    assert side_by_side(comparison)[60:, :, 2].max() < 100
    assert side_by_side(comparison, keep_outside=True)[60:, :, 2].max() > 200


def test_new_boxes_apply_to_a_redacted_recording():
    recording = sr.Recording("pcle", draw_text(create_clip(1), (60, 4)))
    options = sr.RedactionOptions(boxes=[(100, 90, 120, 140)])
    expected = sr.redact_recording(recording, options)
    redacted = sr.redact_recording(sr.redact_recording(recording), options)
    np.testing.assert_array_equal(redacted.frames[0], expected.frames[0])
    np.testing.assert_array_equal(redacted.visible_mask, expected.visible_mask)
    assert redacted.redaction == options
    assert sr.redact_recording(redacted, options) is redacted


@pytest.mark.parametrize(("colour", "size"), [("red", 10), ("lime", 14), ("blue", 24)])
@pytest.mark.parametrize("suffix", [".mp4", ".tif"])
def test_brief_coloured_caption_in_a_grey_recording_is_redacted(suffix, colour, size, tmp_path):
    named = (frames := create_clip(24)).copy()
    named[8:9] = draw_text(frames[8:9], (70, 120), "Li 47", colour, size)
    recording = sr.open_recording(sr.save(named, tmp_path / f"clip{suffix}"), kind="pcle")
    redacted, is_ink = sr.redact_recording(recording).frames, (named != frames)[8].any(-1)
    assert recording.frames.shape == frames.shape[:3]
    assert recording.frames[8][is_ink].max() > 250
    assert not redacted[8][is_ink].any()
    assert (redacted[8] > 0)[DISC].mean() > 0.8
    assert (redacted[3] > 0)[DISC].mean() > 0.98


@pytest.mark.parametrize("keep_outside", [False, True])
def test_traces_of_each_fibre_hold_no_text(keep_outside, tmp_path):
    recording = samples.raw_frames()
    frames = stack_frames(recording.frames, range(2))
    frames = draw_text(np.uint8(frames * (150 / frames.max())), (250, 300), size=20)
    recording.calibration.save(calibration_path := tmp_path / "probe.pclecal")
    arguments = [sr.save(frames, tmp_path / "raw.tif"), "--calibration", calibration_path]
    arguments += ["-o", tmp_path / "traces.csv", *["--keep-outside"] * keep_outside]
    assert CliRunner().invoke(app, ["traces", *map(str, arguments)]).exit_code == 0
    table = np.genfromtxt(tmp_path / "traces.csv", delimiter=",", names=True, encoding="utf-8-sig")
    rows, columns = recording.calibration.positions.T
    is_under_text = (abs(rows - 312) < 6) & (abs(columns - 310) < 50)
    intensities = table["intensity"].reshape(2, -1)[1]
    assert (np.isnan(intensities[is_under_text]) != keep_outside).all()
    assert np.isnan(intensities).mean() < 0.03


def test_coloured_caption_in_one_raw_frame_is_redacted(tmp_path):
    recording = samples.raw_frames()
    frames = np.stack([recording.frames[0]] * 12)
    named = np.uint8(frames * (150 / frames.max()))[..., None].repeat(3, 3)
    named[4:5] = draw_text(named[4:5], (250, 300), colour="red", size=20)
    path = sr.save(named, tmp_path / "raw.tif")
    redacted = sr.redact_recording(sr.open_recording(path, calibration=recording.calibration))
    assert not redacted.frames[4][np.ptp(named[4], axis=2) > 0].any()
    np.testing.assert_array_equal(redacted.frames[3], named[3, ..., 0])


def test_smooth_coloured_transient_in_a_grey_recording_is_kept(tmp_path):
    frames = create_clip(24)
    frames[8, ..., 1] += np.uint8(80 * np.exp(-(ROWS**2 + COLUMNS**2) / (2 * 6**2)))
    recording = sr.open_recording(sr.save(frames, tmp_path / "clip.tif"), kind="pcle")
    np.testing.assert_array_equal(recording.frames[8], frames[8, ..., 1])
