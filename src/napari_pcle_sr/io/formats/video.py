"""Video files as lazy frames with exact random access."""

from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.video import VideoFrame
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frame_cache import CachedFrames
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.imaging.colour_overlays import compute_channel_range, outline_colour_overlay
from napari_pcle_sr.io.colour import MAX_GREY_CHANNEL_RANGE, THUMBNAIL_SIDE_PX, reject_colour_tissue
from napari_pcle_sr.io.formats.dicom_header import has_dicom_magic
from napari_pcle_sr.io.formats.video_fields import deinterlace_frames, detect_field_order
from napari_pcle_sr.io.formats.video_packets import IndexedFrame, PacketIndex
from napari_pcle_sr.io.pixel_aspect import compute_square_pixel_shape, describe_resampling
from napari_pcle_sr.io.reading import FormatError, describe_truncation, translate_read_errors

MAX_CURSORS = 3  # so that playback, scrubbing and export each keep their decoder position
MAX_CACHED_PRECEDING_FRAMES = 16  # cached during a seek, for stepping backwards
MIN_SNAPPED_FRAME_COUNT, MAX_SNAP_FRACTION = 5000, 0.01
VIDEO_ERRORS = (av.FFmpegError,)
ACCURATE_SCALING = Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
UNSPECIFIED_COLOUR_SPACE = 2  # AVCOL_SPC_UNSPECIFIED
MIN_HD_WIDTH_PX, MIN_HD_HEIGHT_PX = 1280, 720
BT601_CODECS = {"mpeg1video", "mjpeg"}  # their standards fix the colour matrix at any size


@dataclass(eq=False)
class _DecoderCursor:
    frames: Generator[IndexedFrame]
    index: int = -1  # of the frame decoded last


class VideoFrames(CachedFrames):
    """(t, h, w) if grey, else (t, h, w, 3); uint16 if deeper than 8 bits, else uint8."""

    def __init__(
        self, path: Path, keep_colour: bool, byte_ranges: Sequence[range] | None = None
    ) -> None:
        self._path, self._packet_index = path, PacketIndex(path, byte_ranges)
        self._cursors: list[_DecoderCursor] = []
        self._reformatter, self._thumbnail_reformatter = VideoReformatter(), VideoReformatter()
        self.times: Array = self._packet_index.times

        _, first = next(self._packet_index.decode_from(0), (0, None))
        if first is None:
            raise FormatError("no frame can be decoded")
        self._stored_shape = first.height, first.width
        self._square_shape = compute_square_pixel_shape(
            *self._stored_shape, self._packet_index.pixel_aspect
        )
        self._display_matrix = _read_display_matrix(first)
        self._colour_space = _infer_colour_space(first, self._packet_index.codec_name)
        self._field_order = detect_field_order(self._sample_frame_runs())
        pixel_format = first.format
        is_high_depth = pixel_format.components[0].bits > 8
        self._must_stay_grey = False
        if pixel_format.name.startswith("gray") and is_high_depth and "f" not in pixel_format.name:
            self._output_format = pixel_format.name.replace("be", "le")
        elif pixel_format.name.startswith(("gray", "ya", "mono")):
            self._output_format = "gray16le" if is_high_depth else "gray"
        elif keep_colour or self._has_colour_keyframe(first):
            self._output_format = (
                "gbrp16le" if is_high_depth else "rgb24"
            )  # scaling to rgb48 overflows
        else:
            self._output_format, self._must_stay_grey = (
                "gray16le" if is_high_depth else "gray",
                True,
            )
        image = self._convert_frame(first)
        super().__init__(self._decode_frame, (len(self.times), *image.shape), image.dtype)
        if not self._field_order:
            self._store_frame(0, image)

    @property
    def notes(self) -> tuple[str, ...]:
        """What is missing from the file, and what was assumed or changed in reading it."""
        stream_count, (height, width) = self._packet_index.stream_count, self._stored_shape
        conditions = {
            describe_truncation(len(self)): self._packet_index.is_truncated,
            f"Of {stream_count} video streams, the main one ({width} x {height}) is opened.": (
                stream_count > 1
            ),
            "The video is deinterlaced.": self._field_order in ("tff", "bff"),
            "The video is flagged as interlaced; any frame that shows it is deinterlaced.": (
                self._field_order == "auto"
            ),
            "The video names no colour matrix; BT.709 is used, as it is HD.": (
                self._colour_space and len(self.shape) == 4
            ),
        }
        notes = tuple(note for note, applies in conditions.items() if applies)
        return notes + describe_resampling(self._stored_shape, self._square_shape)

    def snap_sample_index(self, index: int) -> int:
        """Return the preceding keyframe in a long video, unless it is over 1% of it away."""
        keyframe = self._find_keyframe(index)
        is_near = index - keyframe <= MAX_SNAP_FRACTION * len(self)
        return keyframe if is_near and len(self) >= MIN_SNAPPED_FRAME_COUNT else index

    def _find_keyframe(self, index: int) -> int:
        keyframes = self._packet_index.keyframe_indices
        return keyframes[max(bisect_right(keyframes, index) - 1, 0)]

    def _sample_frame_runs(self) -> Iterator[list[VideoFrame]]:
        """Yield four consecutive frames from each of up to three evenly spaced keyframes."""
        keyframes = self._packet_index.keyframe_indices
        for start in sorted({keyframes[len(keyframes) * sixths // 6] for sixths in (1, 3, 5)}):
            yield [frame for _, frame in islice(self._packet_index.decode_from(start), 4)]

    def _has_colour_keyframe(self, first: VideoFrame) -> bool:
        """Test whether over 0.1% of any of a few evenly spaced frames is not grey."""
        if self._compute_colour_fraction(first, 256) > 1e-3:
            return True
        keyframes = self._packet_index.keyframe_indices[1:]
        for keyframe in keyframes[:: -(len(keyframes) // 6 + 1)]:
            for _, frame in self._packet_index.decode_from(keyframe):
                if self._compute_colour_fraction(frame, 256) > 1e-3:
                    return True
                break
        if len(keyframes) > 1:
            return False
        # A short clip's only keyframes may show a title card, or the start of a fade.
        frames = islice(
            self._packet_index.decode_from(0),
            1,
            len(self.times) * 3 // 4 + 1,
            len(self.times) // 8 + 1,
        )
        return any(self._compute_colour_fraction(frame, 16) > 0.25 for _, frame in frames)

    def _compute_colour_fraction(self, frame: VideoFrame, side: int) -> float:
        """Compute the fraction of non-grey pixels in a `side` x `side` thumbnail."""
        channel_ranges = compute_channel_range(self._create_thumbnail(frame, side))
        return float(np.mean(channel_ranges > MAX_GREY_CHANNEL_RANGE))

    def _create_thumbnail(self, frame: VideoFrame, side: int) -> Array:
        thumbnail = self._thumbnail_reformatter.reformat(
            frame, side, side, "gbrp", interpolation=Interpolation.POINT, threads=1
        )
        return np.asarray(thumbnail.to_ndarray())

    def _convert_frame(self, frame: VideoFrame) -> Array:
        if (frame.height, frame.width) != self._stored_shape:
            raise InputError(
                f"The frame size changes from {self._stored_shape[::-1]} to"
                f" {frame.width, frame.height}."
            )
        image = self._reformat_frame(frame, self._output_format)
        if self._must_stay_grey and self._compute_colour_fraction(frame, 128) > 0:
            reject_colour_tissue(self._create_thumbnail(frame, THUMBNAIL_SIDE_PX))
            image = outline_colour_overlay(image, self._reformat_frame(frame, "gbrp"))
        return _orient_image(image, self._display_matrix).copy()

    def _reformat_frame(self, frame: VideoFrame, pixel_format: str) -> Array:
        is_resampled = self._square_shape != self._stored_shape
        kernel = Interpolation.LANCZOS if is_resampled else Interpolation.BILINEAR
        converted = self._reformatter.reformat(
            frame,
            *self._square_shape[::-1],
            format=pixel_format,
            src_colorspace=self._colour_space,
            interpolation=kernel | ACCURATE_SCALING,
            dst_color_range="JPEG",
            threads=1,
        )
        return np.asarray(converted.to_ndarray())

    def _decode_progressive(self, index: int) -> Generator[IndexedFrame]:
        """Yield progressive frames from at or before frame `index` to the end."""
        if not self._field_order:
            return self._packet_index.decode_from(index)
        frames = self._packet_index.decode_from(max(index - 1, 0))
        return deinterlace_frames(frames, self._field_order)

    def _decode_frame(self, index: int) -> Array:
        keyframe = self._find_keyframe(index)
        reusable_cursors = [
            cursor
            for cursor in self._cursors
            if keyframe - MAX_CACHED_PRECEDING_FRAMES <= cursor.index < index
        ]
        if reusable_cursors:
            self._cursors.remove(cursor := max(reusable_cursors, key=lambda cursor: cursor.index))
        else:
            cursor = _DecoderCursor(self._decode_progressive(index))
        with translate_read_errors(self._path, "a video", VIDEO_ERRORS):
            for decoded_index, frame in cursor.frames:
                if decoded_index == index:
                    cursor.index = index
                    self._cursors = [*self._cursors[1 - MAX_CURSORS :], cursor]
                    return self._convert_frame(frame)
                if decoded_index > index:
                    break
                if index - decoded_index < min(MAX_CACHED_PRECEDING_FRAMES, self.capacity):
                    self._store_frame(decoded_index, self._convert_frame(frame))
            raise InputError(f"Frame {index} is damaged.")


def _read_display_matrix(frame: VideoFrame) -> Array:
    """Return the 2 x 2 matrix that maps a stored (x, y) row vector to the displayed one."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return np.eye(2)
    return np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2] / 2**16


def _orient_image(image: Array, display_matrix: Array) -> Array:
    """Apply the nearest of the eight quarter-turn rotations and reflections."""
    if abs(display_matrix[0, 1]) > abs(display_matrix[0, 0]):
        image, display_matrix = image.swapaxes(0, 1), display_matrix[::-1]
    x_step, y_step = np.where(display_matrix.diagonal() < 0, -1, 1)
    return image[::y_step, ::x_step]


def _infer_colour_space(frame: VideoFrame, codec_name: str) -> Colorspace | None:
    """Return BT.709 for untagged HD video, as players assume, or None to follow the frame's tag."""
    is_hd = frame.width >= MIN_HD_WIDTH_PX or frame.height >= MIN_HD_HEIGHT_PX
    is_untagged = frame.colorspace == UNSPECIFIED_COLOUR_SPACE and codec_name not in BT601_CODECS
    is_yuv = not (frame.format.is_rgb or frame.format.has_palette)
    return Colorspace.ITU709 if is_hd and is_untagged and is_yuv else None


def open_video(path: str | Path, *, keep_colour: bool = False) -> VideoFrames:
    """Open a video lazily, with exact, thread-safe random access.

    Frames are as a player shows them: rotated, mirrored, deinterlaced and with square pixels.

    Parameters
    ----------
    path : path
    keep_colour : bool, default False
        Keep the colour axis of grey frames that are stored as colour.

    Returns
    -------
    VideoFrames
        `video[i]` is frame i, (h, w[, 3]), and `video.times[i]` its start in seconds.
    """
    with translate_read_errors(path := Path(path), "a video", VIDEO_ERRORS):
        if has_dicom_magic(path):
            raise InputError("The file is DICOM; name it .dcm, and open it with open_recording.")
        return VideoFrames(path, keep_colour)
