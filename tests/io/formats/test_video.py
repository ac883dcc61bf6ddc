from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from av.stream import Disposition
from scipy.ndimage import gaussian_filter, shift
from skimage.transform import resize

from napari_pcle_sr import InputError, Kind, open_recording, open_video

FRAME_COUNT, BIT_COUNT = 70, 7


def create_numbered_frames(count=FRAME_COUNT):
    """Moving texture, with each frame's number in blocks along its top."""
    texture = np.random.default_rng(0).integers(40, 200, (8, 14, 3), np.uint8)
    texture = texture.repeat(8, 0).repeat(8, 1)
    frames = np.stack([np.roll(texture, index, 1) for index in range(count)])
    bits = np.arange(count)[:, None] >> np.arange(BIT_COUNT) & 1
    frames[:, :16] = 255 * bits.repeat(16, 1)[:, None, :, None]
    return frames


def decode_frame_number(frame):
    return int((frame[8, 8::16, 1] > np.iinfo(frame.dtype).max / 2) @ 2 ** np.arange(BIT_COUNT))


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "options"),
    [
        ("b-frames.mp4", "libx264", "yuv420p", {}),
        ("b-frames.avi", "libx264", "yuv420p", {}),
        ("open.avi", "libx264", "yuv420p", {"x264-params": "open-gop=1"}),
        ("no-count.mkv", "libx264", "yuv420p", {}),
        ("late.ts", "libx264", "yuv420p", {}),
        ("deep.mov", "libx264", "yuv420p10le", {}),
        ("export.mpg", "mpeg1video", "yuv420p", {"bf": "2"}),
        ("stills.avi", "mjpeg", "yuvj444p", {}),
        ("camcorder.m2ts", "libx264", "yuv420p", {}),
        ("disc.vob", "mpeg2video", "yuv420p", {"bf": "2"}),
        ("studio.mxf", "mpeg2video", "yuv420p", {"bf": "2"}),
        ("web.flv", "libx264", "yuv420p", {}),
        ("phone.3gp", "libx264", "yuv420p", {}),
        ("elementary.m2v", "mpeg2video", "yuv420p", {"bf": "2"}),
        ("elementary.h264", "libx264", "yuv420p", {}),
        ("elementary.hevc", "libx265", "yuv420p", {"x265-params": "log-level=none"}),
        ("elementary.mjpeg", "mjpeg", "yuvj420p", {}),
        ("plain.y4m", "rawvideo", "yuv420p", {}),
        ("web.ogv", "libvpx", "yuv420p", {"deadline": "realtime"}),
        ("clip.wmv", "wmv2", "yuv420p", {}),
        ("Étude 胶囊 100%d.WEBM", "libvpx", "yuv420p", {"deadline": "realtime"}),
    ],
)
def test_any_frame_is_reached_exactly(encode_video, name, codec, pixel_format, options):
    path = encode_video(name, create_numbered_frames(), codec, pixel_format, g="12", **options)
    video = open_video(path)
    assert video.shape == (FRAME_COUNT, 64, 112, 3)
    assert video.notes == ()
    assert video.times == pytest.approx(np.arange(FRAME_COUNT) / 25)
    for index in (FRAME_COUNT - 1, 35, 23, 24, 11, 1):  # each without the help of the cache
        assert decode_frame_number(open_video(path)[index]) == index
    order = np.random.default_rng(0).permutation(FRAME_COUNT).tolist()
    with ThreadPoolExecutor(3) as pool:
        assert list(map(decode_frame_number, pool.map(video.__getitem__, order))) == order


def test_uneven_timing_is_kept(encode_video):
    ticks = np.cumsum(np.random.default_rng(0).integers(1, 9, 20))
    video = open_video(encode_video("uneven.mp4", create_numbered_frames(20), ticks=ticks))
    assert video.times == pytest.approx((ticks - ticks[0]) / 25)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.mkv", "libx264", "yuv420p"),
        ("a.webm", "libvpx", "yuv420p"),
        ("a.wmv", "wmv2", "yuv420p"),
        ("a.gif", "gif", "rgb8"),
    ],
)
def test_truncated_video_opens_complete_frames(encode_video, name, codec, pixel_format):
    path = encode_video(name, create_numbered_frames(), codec, pixel_format, g="5", bf="0")
    all_frames = list(open_video(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    recording = open_recording(path)
    assert FRAME_COUNT // 3 < len(recording) < FRAME_COUNT
    assert f"cut short; its {len(recording)} complete frames" in recording.notes[0]
    assert np.array_equal(list(recording.frames), all_frames[: len(recording)])


def test_an_mp4_that_lost_its_index_is_refused(encode_video):
    path = encode_video("lost.mp4", create_numbered_frames())
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"lost\.mp4 is damaged, cut short"):
        open_video(path)


def test_sixteen_bits_keep_their_values(encode_video):
    frames = np.random.default_rng(0).integers(0, 2**16, (3, 32, 48), np.uint16)
    video = open_video(encode_video("deep.mkv", frames, "ffv1", "gray16le"))
    assert video.dtype == np.uint16
    assert np.array_equal(list(video), frames)


def test_grey_stored_as_colour_decodes_to_full_range_grey(encode_video):
    frames = np.tile(np.arange(256, dtype=np.uint8), (2, 32, 1))
    recording = open_recording(encode_video("grey.mp4", frames, crf="1"))
    assert recording.kind is Kind.PCLE
    assert np.abs(recording.frames[1] - frames[1].astype(int)).max() <= 2


def test_a_palette_gives_its_colours(tmp_path):
    rng = np.random.default_rng(0)
    palette = np.column_stack([np.full(256, 255), rng.integers(0, 256, (256, 3))]).astype(np.uint8)
    indices = rng.integers(0, 256, (20, 16, 32), np.uint8)
    with av.open(tmp_path / "palette.avi", "w") as file:
        stream = file.add_stream("rawvideo", 25, height=16, width=32, pix_fmt="pal8")
        for image in indices:
            file.mux(stream.encode(av.VideoFrame.from_ndarray((image, palette), "pal8")))
    assert np.array_equal(open_video(tmp_path / "palette.avi")[19], palette[indices[19], 1:])


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_display_rotation_is_applied(encode_video, rotation):
    frames = create_numbered_frames(2)
    video = open_video(
        encode_video("turned.mp4", frames, "libx264rgb", "rgb24", rotation=rotation, crf="0")
    )
    assert np.array_equal(video[1], np.rot90(frames[1], rotation // 90))


def test_non_utf8_title_is_ignored(tmp_path):
    path = tmp_path / "titled.avi"
    with av.open(path, "w") as file:
        file.metadata["title"] = "Muller"
        stream = file.add_stream("mjpeg", 25, height=64, width=112, pix_fmt="yuvj420p")
        file.mux(stream.encode(av.VideoFrame.from_ndarray(create_numbered_frames(1)[0], "rgb24")))
    path.write_bytes(path.read_bytes().replace(b"Muller", b"M\xfcller"))
    assert len(open_video(path)) == 1


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
@pytest.mark.parametrize("flips", [(True, False), (False, True), (True, True)])
def test_mirror_flags_apply_after_rotation(encode_video, rotation, flips):
    frames = create_numbered_frames(2)
    path = encode_video(
        "a.mp4", frames, "libx264rgb", "rgb24", rotation=rotation, flips=flips, crf="0"
    )
    x_step, y_step = (-1 if is_flipped else 1 for is_flipped in flips)
    expected = np.rot90(frames[1], rotation // 90)[::y_step, ::x_step]
    assert np.array_equal(open_video(path)[1], expected)


@pytest.mark.parametrize(
    ("aspect", "rotation", "shape"),
    [("2/1", 0, (64, 224)), ("1/2", 0, (128, 112)), ("2/1", 90, (224, 64))],
)
def test_non_square_pixels_are_resampled(encode_video, aspect, rotation, shape):
    frames = create_numbered_frames(2)
    video = open_video(encode_video("a.mp4", frames, rotation=rotation, x264opts=f"sar={aspect}"))
    assert video.shape == (2, *shape, 3)
    assert "not square" in video.notes[0]
    expected = resize(np.rot90(frames[1], rotation // 90), shape, preserve_range=True)
    assert np.abs(video[1] - expected).mean() < 8


def create_moving_frames(count, step_px):
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(64, 112)), 3, mode="wrap")
    texture = np.uint8(128 + 100 * texture / np.abs(texture).max())
    return np.stack([np.roll(texture, step_px * index, 1) for index in range(count)])


@pytest.mark.parametrize(
    ("name", "codec", "first_row", "options"),
    [
        ("top.mp4", "libx264", 0, {"x264opts": "tff=1", "crf": "8"}),
        ("bottom.mpg", "mpeg2video", 1, {"flags": "+ilme+ildct", "qmax": "2"}),
        ("unflagged-top.mp4", "libx264", 0, {"crf": "8"}),
        ("unflagged-bottom.avi", "ffv1", 1, {}),
    ],
)
def test_interlaced_video_gives_its_first_fields(encode_video, name, codec, first_row, options):
    fields = create_moving_frames(40, 3)
    frames = fields[1::2].copy()
    frames[:, first_row::2] = fields[::2, first_row::2]
    path = encode_video(name, frames, codec, g="6", **options)
    video = open_video(path)
    assert video.notes == ("The video is deinterlaced.",)
    decoded = np.array(list(video))
    assert np.abs(decoded - 1.0 * fields[::2]).mean() < 1.5
    for index in (19, 12, 6, 5, 1):
        assert np.array_equal(open_video(path)[index], decoded[index])


def test_flagged_video_with_slow_motion_is_deinterlaced(encode_video):
    fields = create_moving_frames(16, 1)
    frames = fields[::2].copy()
    frames[:, 1::2] = fields[1::2, 1::2]
    path = encode_video("a.mp4", frames, flags="+ilme+ildct", crf="18")
    assert open_video(path).notes == ("The video is deinterlaced.",)


def test_progressive_video_flagged_as_interlaced_is_unchanged(encode_video):
    path = encode_video("a.mpg", create_moving_frames(8, 3), "mpeg2video", flags="+ilme+ildct")
    assert open_video(path).notes == ()


def create_texture(seed, offset_px=0.0):
    texture = gaussian_filter(np.random.default_rng(seed).normal(size=(96, 96)), 1)
    texture = shift(128 + 35 * texture / texture.std(), (0.3 * offset_px, offset_px), mode="wrap")
    return np.uint8(texture.clip(0, 255))


def decode_without_filters(path):
    with av.open(path) as file:
        return np.array([frame.to_ndarray(format="gray") for frame in file.decode(video=0)], float)


@pytest.mark.parametrize("step_px", [0, 0.2, 0.5])
def test_flagged_progressive_video_with_little_motion_is_unchanged(encode_video, step_px):
    frames = np.array([create_texture(0, step_px * index) for index in range(8)])
    path = encode_video("a.mpg", frames, "mpeg2video", flags="+ilme+ildct")
    assert np.abs(list(open_video(path)) - decode_without_filters(path)).max() <= 1


def test_flagged_video_is_deinterlaced_where_it_moves_between_samples(encode_video):
    frames = np.array([create_texture(0)] * 16)
    for index in (10, 11):  # faster than any field order can be measured
        frames[index, 1::2] = create_texture(index)[1::2]
    path = encode_video("a.mp4", frames, flags="+ilme+ildct", crf="10", sc_threshold="0")
    decoded = np.array(list(open_video(path)))
    changes = np.abs(decoded - decode_without_filters(path)).mean((1, 2))
    assert changes[:8].max() < 1 < 5 < changes[10:12].min()
    for index in (15, 12, 9, 1):
        assert np.array_equal(open_video(path)[index], decoded[index])


@pytest.mark.parametrize("gains", [[[1], [0.5]], [[1, 0.5], [0.5, 0.2]]], ids=["rows", "bayer"])
def test_sensor_pattern_is_not_interlacing(encode_video, gains):
    frames = np.uint8(create_moving_frames(8, 3) * np.tile(gains, (32, 112 // len(gains[0]))))
    assert np.array_equal(list(open_video(encode_video("a.avi", frames, "ffv1", "gray"))), frames)


@pytest.mark.parametrize(
    ("shape", "tag", "expected"),
    [
        ((720, 1280), {}, (216, 77, 54)),
        ((64, 112), {}, (204, 64, 56)),
        ((720, 1280), {"colorspace": "smpte170m"}, (204, 64, 56)),
        ((64, 112), {"colorspace": "bt709"}, (216, 77, 54)),
    ],
)
def test_colour_matrix_follows_the_tag_or_else_the_size(tmp_path, shape, tag, expected):
    """The expected values are Y, Cb, Cr = 106, 104, 190 under BT.709 and under BT.601."""
    planes = np.uint8([106, 104, 190])[:, None, None] + np.zeros(shape, np.uint8)
    with av.open(tmp_path / "a.mp4", "w") as file:
        options = {"preset": "ultrafast", "qp": "0", **tag}
        stream = file.add_stream(
            "libx264", 25, options, height=shape[0], width=shape[1], pix_fmt="yuv444p"
        )
        file.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")) + stream.encode())
    assert open_video(tmp_path / "a.mp4")[0][8, 8].tolist() == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(("preview_side", "is_flagged"), [(16, False), (16, True), (64, True)])
def test_preview_stream_is_skipped(tmp_path, name, preview_side, is_flagged):
    with av.open(tmp_path / name, "w") as file:
        streams = [
            file.add_stream("mpeg4", 25, height=side, width=side) for side in (preview_side, 64)
        ]
        if is_flagged:
            streams[1].disposition = Disposition.default
        for _ in range(3):
            for stream, level in zip(streams, (50, 200), strict=True):
                image = np.full((stream.cctx.height,) * 2, level, np.uint8)
                file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
    video = open_video(tmp_path / name)
    assert video.shape == (3, 64, 64)
    assert video[2].mean() == pytest.approx(200, abs=3)


@pytest.mark.parametrize("ticks", [[0], [0, 1], [0, 1, 2, 30], [0, 9, 10, 25, 26]], ids=str)
def test_wmv_keeps_its_last_frame(encode_video, ticks):
    frames = create_numbered_frames(len(ticks))
    video = open_video(encode_video("a.wmv", frames, "wmv2", ticks=ticks))
    assert list(map(decode_frame_number, video)) == list(range(len(ticks)))
    assert video.notes == ()
