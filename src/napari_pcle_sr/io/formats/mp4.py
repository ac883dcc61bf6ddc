"""Write H.264 video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.io.output_header import OutputHeader

TICKS_PER_SECOND = 90_000
DEFAULT_FRAME_RATE_HZ = 12  # for a source without timestamps
# Without the last two, x264's output varies with the machine, and with AVX-512 from run to run.
X264_OPTIONS = {
    "crf": "17",
    "preset": "superfast",
    "threads": "4",
    "x264-params": "cpu-independent=1",
}


def write_mp4(path: Path, images: Iterable[Array], header: OutputHeader) -> None:
    """Encode uint8 `images` as 4:2:0, which all players support. An odd side is padded by 1 px."""
    import av
    from av.video.reformatter import Colorspace, VideoReformatter

    from napari_pcle_sr.io.formats.video import ACCURATE_SCALING

    frame_count, height, width = header.shape[:3]
    times = header.times
    if times is None or len(times) == 1:
        times = np.arange(frame_count) / DEFAULT_FRAME_RATE_HZ
    timestamps = np.rint((times - times[0]) * TICKS_PER_SECOND).astype(int)
    offsets = np.arange(frame_count)  # frames less than a tick apart must not share a timestamp
    timestamps = np.maximum.accumulate(timestamps - offsets) + offsets
    intervals = np.diff(timestamps)
    median_duration = (
        int(np.median(intervals)) if len(intervals) else TICKS_PER_SECOND // DEFAULT_FRAME_RATE_HZ
    )
    durations = dict(zip(timestamps.tolist(), [*intervals.tolist(), median_duration], strict=True))
    reformatter, time_base = VideoReformatter(), Fraction(1, TICKS_PER_SECOND)

    with av.open(path.absolute(), "w", "mp4", container_options={"movflags": "faststart"}) as file:
        frame_rate = Fraction(TICKS_PER_SECOND, max(median_duration, 1)).limit_denominator(1001)
        stream = file.add_stream("libx264", frame_rate, dict(X264_OPTIONS))
        codec = stream.cctx
        codec.height, codec.width = height + height % 2, width + width % 2
        codec.pix_fmt, codec.time_base, codec.thread_type = "yuv420p", time_base, "AUTO"
        codec.colorspace = codec.color_primaries = codec.color_trc = codec.color_range = 1  # BT.709

        def encode_frame(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = durations.get(packet.pts, median_duration)
                file.mux(packet)

        for image, timestamp in zip(images, timestamps.tolist(), strict=True):
            image = image[..., :3] if image.ndim == 3 else image
            if height % 2 or width % 2:
                padding = [(0, height % 2), (0, width % 2), (0, 0)][: image.ndim]
                image = np.pad(image, padding, "edge")
            frame = reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(
                    np.ascontiguousarray(image), "rgb24" if image.ndim == 3 else "gray"
                ),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                interpolation=ACCURATE_SCALING,
                src_color_range="JPEG",
                dst_color_range="MPEG",
                threads=1,
            )
            frame.pts, frame.time_base = timestamp, time_base
            encode_frame(frame)
        encode_frame(None)  # flushes the encoder
