"""Cameras and frame grabbers, through FFmpeg's input devices."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from time import perf_counter

import av
from av.container import InputContainer
from av.video import VideoFrame
from av.video.reformatter import VideoReformatter

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.io.formats.video import ACCURATE_SCALING
from napari_pcle_sr.live.source import FrameSource, SourceFrame, pace_frames

DEVICE_FORMAT = {"win32": "dshow", "darwin": "avfoundation"}.get(sys.platform, "v4l2")
TEST_FORMAT = "lavfi"
DEVICE_URLS = {"dshow": "video={}", "avfoundation": "{}:none"}  # without audio
# DirectShow discards frames once its buffer fills, and the default of 3 MB holds about one.
DEFAULT_OPTIONS = {"dshow": {"rtbufsize": "256M"}}
RETRY_INTERVAL_SECONDS = 0.002


def list_cameras() -> dict[str, str]:
    """Return the description of each video device, by the name that "camera:NAME" takes."""
    try:
        devices = av.enumerate_input_devices(DEVICE_FORMAT)
    except av.FFmpegError:  # as when there is none
        return {}
    return {
        device.name: device.description
        for device in devices
        if "video" in (device.media_types or ["video"])
    }


class CameraSource(FrameSource):
    """The video stream of an FFmpeg input device.

    Parameters
    ----------
    name : str
        The device's name, or for `TEST_FORMAT` a filter graph.
    options : str, optional
        See `LiveOptions.camera_options`.
    device_format : str, default `DEVICE_FORMAT`
    """

    def __init__(
        self, name: str, options: str | None = None, device_format: str = DEVICE_FORMAT
    ) -> None:
        self._name, self._format = name, device_format
        pairs = (pair.strip().split("=", 1) for pair in (options or "").split(",") if pair.strip())
        self._options = DEFAULT_OPTIONS.get(device_format, {}) | dict(pairs)
        self._reformatter = VideoReformatter()

    def iter_frames(self, stop_event: Event) -> Iterator[SourceFrame]:
        with self._open_device() as container, self._translate_errors("has stopped"):
            if not container.streams.video:
                raise InputError(f"The camera {self._name} has no video stream.")
            timed_frames = (
                (self._convert_frame(frame), perf_counter() if frame.time is None else frame.time)
                for frame in self._decode_frames(container, stop_event)
            )
            if self._format == TEST_FORMAT:  # it generates frames as fast as they are read
                yield from pace_frames(timed_frames, stop_event)
            else:
                yield from (SourceFrame(values, time) for values, time in timed_frames)

    def _open_device(self) -> InputContainer:
        url = DEVICE_URLS.get(self._format, "{}").format(self._name)
        hint = " Check its name, its options, and that no other program is using it."
        try:
            with (
                self._translate_errors("cannot be opened", hint),
                warnings.catch_warnings(action="error", category=av.UnusedOptionWarning),
            ):
                return av.open(url, format=self._format, container_options=self._options)
        except av.UnusedOptionWarning as warning:
            raise InputError(
                f"camera_options is not valid for {self._format}. {warning}."
            ) from None

    def _decode_frames(self, container: InputContainer, stop_event: Event) -> Iterator[VideoFrame]:
        while not stop_event.is_set():
            try:
                for packet in container.demux(container.streams.video[0]):
                    try:
                        yield from packet.decode()
                    except av.InvalidDataError:  # as from an incomplete USB transfer
                        self.unreadable_count += 1
                    if stop_event.is_set():
                        break
                return
            except av.BlockingIOError:  # AVFoundation has no frame yet
                stop_event.wait(RETRY_INTERVAL_SECONDS)

    def _convert_frame(self, frame: VideoFrame) -> Array:
        """Convert to grey or RGB, with 16 bits if the frame has more than 8. Grey is unchanged."""
        check_pixel_count(frame.height, frame.width)
        name, is_high_depth = frame.format.name, frame.format.components[0].bits > 8
        if name.startswith("gray"):
            output_format = name.replace("be", "le")
        else:
            output_format = "gbrp16le" if is_high_depth else "rgb24"
        converted = self._reformatter.reformat(
            frame, format=output_format, interpolation=ACCURATE_SCALING, threads=1
        )
        return converted.to_ndarray().copy()  # a view would hold one of the driver's buffers

    @contextmanager
    def _translate_errors(self, event: str, hint: str = "") -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise InputError(f"The camera {self._name} {event}: {error.strerror}.{hint}") from error
