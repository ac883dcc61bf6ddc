import av
import numpy as np
import pytest
from fixtures.burnt_in import PINK, create_clip, draw_text
from PIL import Image, ImageDraw

from napari_pcle_sr import InputError, as_recording, open_recording, redact_recording, samples, save
from napari_pcle_sr.batch.planning import plan_conversions

TINTS = {"capsule": PINK, "pcle": (1, 1, 1)}
BAYER_MATRIX = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) / 16


def add_title_cards(frames):
    frames[:3] = draw_text(np.zeros_like(frames[:3]), (40, 100), "Study 12", "orange", 24)
    return frames


def add_coloured_surround(frames):
    return np.where(frames.any(-1, keepdims=True), frames, np.uint8([16, 32, 96]))


def add_ring(frames):
    image = Image.fromarray(frames[0])
    ImageDraw.Draw(image).ellipse((80, 90, 180, 160), outline="black", width=3)
    return np.asarray(image)[None]


def add_combing(frames):
    frames[:, 1::2] = np.roll(frames, 6, 2)[:, 1::2]
    return frames


def add_ordered_dithering(frames):
    return np.uint8(np.floor(frames / 36 + np.tile(BAYER_MATRIX, (64, 64))[..., None]) * 36)


def add_error_diffusion(frames):
    return np.stack([Image.fromarray(frame).convert("P").convert("RGB") for frame in frames])


def add_fade_in(frames):
    return np.uint8(frames * np.array([0, 0, 0.1, 0.5, 1, 1])[:, None, None, None])


@pytest.mark.parametrize("kind", TINTS)
@pytest.mark.parametrize(
    "degrade",
    [
        add_title_cards,
        add_coloured_surround,
        add_ring,
        add_combing,
        add_ordered_dithering,
        add_error_diffusion,
        add_fade_in,
    ],
)
def test_artefacts_do_not_change_the_kind(degrade, kind):
    assert as_recording(degrade(create_clip(tint=TINTS[kind]))).kind == kind


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("disc", "pcle"),
        ("rectangle", "pcle"),
        ("octagon", "capsule"),
        ("truncated disc", "capsule"),
    ],
)
def test_outline_decides_for_grey_frames(shape, expected):
    assert as_recording(create_clip(1, shape)[..., 0]).kind == expected


@pytest.mark.parametrize("tint", [(0, 1, 0), (0, 1, 1), (1, 0, 1)])
def test_look_up_table_colours_are_pcle(tint):
    assert as_recording(create_clip(tint=tint)).kind == "pcle"


def test_raw_frames_are_recognised_after_a_blank_frame():
    frame = samples.raw_frames().frames[0]
    assert as_recording(np.stack([0 * frame, frame, frame])).kind == "raw"


@pytest.mark.parametrize(
    "frames",
    [create_clip(1)[:, 44:-44], np.concatenate([create_clip(2), create_clip(2, tint=PINK)])],
    ids=["cropped grey disc", "half grey"],
)
def test_ambiguous_frames_are_refused(frames):
    with pytest.raises(InputError, match="--kind"):
        as_recording(frames)
    assert as_recording(frames, kind="capsule").kind == "capsule"


def test_video_with_one_black_keyframe_keeps_its_colour(tmp_path):
    options = {"x264-params": "scenecut=0"}
    with av.open(path := tmp_path / "fade.mp4", "w") as container:
        stream = container.add_stream("libx264", 25, options, width=256, height=256)
        for frame in add_fade_in(create_clip(tint=PINK)):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    recording = open_recording(path)
    assert recording.kind == "capsule"
    assert recording.frames[5].shape == (256, 256, 3)


def save_with_inserted_frame(path, frame):
    """Save a grey clip whose frame 2, which is not sampled on opening, is `frame`."""
    frames = create_clip(40, step=1)
    frames[2] = frame
    if path.suffix == ".npy":
        np.save(path, frames)
        return
    with av.open(path, "w") as container:
        options = {"x264-params": "scenecut=0:keyint=10", "preset": "ultrafast"}
        stream = container.add_stream("libx264", 25, options, width=256, height=256)
        for image in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


@pytest.mark.parametrize("name", ["clip.npy", "clip.mp4"])
def test_colour_title_card_in_a_grey_clip_is_redacted(name, tmp_path):
    card = draw_text(np.full((1, 256, 256, 3), (20, 40, 140), np.uint8), (70, 110), size=18)
    save_with_inserted_frame(tmp_path / name, card[0])
    recording = open_recording(tmp_path / name)
    assert recording.frames.shape == (40, 256, 256)
    assert recording.frames[2].max() > 200
    assert redact_recording(recording).frames[2].max() < 150


@pytest.mark.parametrize("name", ["clip.npy", "clip.mp4"])
def test_colour_tissue_in_a_grey_clip_is_not_read_as_grey(name, tmp_path):
    save_with_inserted_frame(tmp_path / name, create_clip(1, tint=PINK)[0])
    with pytest.raises(InputError, match="grey to colour"):
        open_recording(tmp_path / name).frames[2]


def test_red_caption_in_a_grey_clip_is_redacted(tmp_path):
    frames = create_clip(1)
    captioned = draw_text(frames, (80, 120), colour="red")
    save_with_inserted_frame(tmp_path / "clip.npy", captioned[0])
    redacted = redact_recording(open_recording(tmp_path / "clip.npy")).frames[2]
    assert not redacted[(captioned != frames).any(-1)[0]].any()


def test_only_real_calibration_files_are_left_out_of_an_archive(tmp_path):
    flat_field = samples.flat_field()
    save(flat_field, tmp_path / "flat.tif")
    save(0 * flat_field, tmp_path / "dark.tif")
    names = ["polyp", "polyp_dark", "polyp_flat"]
    for name in names:
        save(create_clip(2, tint=PINK), tmp_path / f"{name}.tif")
    assert [job.output.stem for job in plan_conversions([tmp_path], tmp_path / "out")] == names
