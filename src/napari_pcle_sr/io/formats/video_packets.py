"""Index a video's packets in file order, and decode from any keyframe.

Frame counts, timestamps and seeks are each unreliable in some container. So the packets are
listed once, a seek is checked against that list, and each frame is traced to its packet.
"""

import struct
from bisect import bisect_right
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame, VideoStream

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.limits import check_pixel_count
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.io.formats.byte_ranges import ByteRangeReader

TIMESTAMPED_CONTAINERS = {"mov", "matroska", "mpegts", "flv"}  # store each presentation time
ELEMENTARY_STREAMS = {"mpegvideo", "h264", "hevc"}  # have no container, so seek by byte offset
UNDELIMITED_CONTAINERS = {"mpeg", "mpegts", *ELEMENTARY_STREAMS}  # do not store where a packet ends
EMBEDDED_FORMATS = ",".join(sorted({"mov", *UNDELIMITED_CONTAINERS}))  # those that DICOM allows
ASF_OBJECT_HEADER = struct.Struct("<16xQ")  # GUID, size in bytes
MAX_REORDER_FRAMES = 17  # the largest distance between decoding and presentation order
IndexedFrame = tuple[int, VideoFrame]


class PacketEntry(NamedTuple):
    position: int | None
    size: int
    pts: int | None
    dts: int | None
    is_keyframe: bool
    is_discarded: bool  # trimmed by an edit list, but needed for decoding


class PacketIndex:
    """The packets of a file's main video stream.

    Parameters
    ----------
    path : Path
    byte_ranges : sequence of range, optional
        The parts of the file that form the video, if it is embedded in another format.

    Attributes
    ----------
    times : (t,) array
        The start of each frame, in seconds.
    keyframe_indices : list of int
        The frames where decoding can start.
    pixel_aspect : float
        The width of a pixel over its height.
    codec_name : str
    stream_count : int
        The number of video streams in the file.
    """

    def __init__(self, path: Path, byte_ranges: Sequence[range] | None = None) -> None:
        self._path, self._byte_ranges = path.absolute(), byte_ranges
        self._entries: list[PacketEntry] = []
        self._palettes: dict[int, Any] = {}
        with self._open_container() as file:
            stream = _get_video_stream(file)
            container = file.format.name.split(",")[0]
            self._seeks_by_byte = container in ELEMENTARY_STREAMS
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self.codec_name, self.stream_count = stream.cctx.name, len(_list_video_streams(file))
            time_base, frame_rate = float(stream.time_base), float(stream.guessed_rate or 0) or 25.0
            has_b_frames = stream.cctx.has_b_frames
            self.is_truncated = self._scan_packets(file, stream, frame_rate)
        entries = self._entries
        self._keyframe_packets = [
            number for number, entry in enumerate(entries) if entry.is_keyframe
        ] or [0]
        self._packet_numbers = {
            entry[:2]: number for number, entry in enumerate(entries) if entry.position
        }
        if not entries:
            raise InputError("The file holds no complete frame.")

        first = self._keyframe_packets[0]
        displayed_packets = np.array(
            [number for number in range(first, len(entries)) if not entries[number].is_discarded]
        )
        if not len(displayed_packets):
            raise InputError("The file holds no complete frame.")
        pts, dts = (
            np.array([entries[number][field_index] for number in displayed_packets], float)
            for field_index in (2, 3)
        )
        finite_dts = dts[np.isfinite(dts)]
        has_timestamps = (
            container in TIMESTAMPED_CONTAINERS
            and np.isfinite(pts).all()
            and (np.diff(finite_dts) >= 0).all()
        )
        if has_timestamps:
            order = np.argsort(pts, kind="stable")
            order = order[pts[order] >= (entries[first].pts or 0)]
            displayed_packets, timestamps = displayed_packets[order], pts[order]
        else:
            timestamps = (
                dts
                if container not in UNDELIMITED_CONTAINERS
                else np.full(len(displayed_packets), np.nan)
            )
        is_monotonic = np.isfinite(timestamps).all() and (np.diff(timestamps) > 0).all()
        self.times: Array = (
            (timestamps - timestamps[0]) * time_base
            if is_monotonic
            else np.arange(len(displayed_packets)) / frame_rate
        )

        self._must_count_frames = has_b_frames and not has_timestamps
        self._frame_indices = {int(number): index for index, number in enumerate(displayed_packets)}
        self.keyframe_indices = [
            self._frame_indices.get(keyframe, 0) for keyframe in self._keyframe_packets
        ]
        if has_timestamps:  # a discarded keyframe maps to the next displayed frame
            self.keyframe_indices = np.searchsorted(
                timestamps, [entries[number].pts or 0 for number in self._keyframe_packets]
            ).tolist()
        if container in UNDELIMITED_CONTAINERS:
            self._drop_partial_last_packet()

    def _open_container(self) -> InputContainer:
        if self._byte_ranges is None:
            return av.open(self._path, "r")
        reader = ByteRangeReader(self._path, self._byte_ranges)
        return av.open(reader, "r", container_options={"format_whitelist": EMBEDDED_FORMATS})

    def _scan_packets(self, file: InputContainer, stream: VideoStream, frame_rate: float) -> bool:
        """List the packets, and return whether the file is truncated."""
        end_seconds, is_corrupt = 0.0, False
        is_gif, main_index = file.format.name == "gif", stream.index
        tick_seconds = cache(lambda index: float(file.streams[index].time_base or 0))
        with suppress(av.InvalidDataError, av.EOFError):
            for packet in file.demux():
                if not packet.size:
                    continue
                timestamp = packet.pts if packet.pts is not None else packet.dts or 0
                end_ticks, stream_index = timestamp + (packet.duration or 0), packet.stream_index
                end_seconds = max(end_seconds, end_ticks * tick_seconds(stream_index))
                if stream_index != main_index:
                    continue
                number, is_corrupt = len(self._entries), packet.is_corrupt
                if is_gif:  # the last packet includes the GIF trailer
                    is_corrupt = not bytes(packet).endswith(b"\0;")
                if packet.has_sidedata("palette"):
                    self._palettes[number] = packet.get_sidedata("palette")
                timestamps = packet.pts, packet.dts
                flags = packet.is_keyframe, packet.is_discard
                self._entries.append(PacketEntry(packet.pos, packet.size, *timestamps, *flags))
                if number % 2048 == 2047:
                    report_progress("Opening", packet.pos or 0, file.size or 1)
        if file.format.name == "avi":
            declared_seconds = stream.frames * float(stream.time_base)
        elif file.format.name == "asf":  # its duration is inexact, and no partial packet is flagged
            declared_seconds, is_corrupt = 0, is_corrupt or _is_truncated_asf(self._path)
        elif file.duration_estimation_method == "stream":
            declared_seconds = (file.duration or 0) / av.time_base
        else:
            declared_seconds = 0
        ends_early = end_seconds + 3 / frame_rate < declared_seconds
        if self._entries and is_corrupt:
            self._entries.pop()
        has_missing_packets = (
            len(stream.index_entries) > len(self._entries) and "mov" in file.format.name
        )
        return is_corrupt or has_missing_packets or ends_early

    def _drop_partial_last_packet(self) -> None:
        """Decode the last packet, as an undelimited container does not flag a partial one."""
        last = len(self._entries) - 1
        # In an open GOP, the packets after the last keyframe also refer to the one before it.
        final_frames = self._decode_packets(self._keyframe_packets[-2:][0])
        if last and not any(
            number == last and not frame.is_corrupt for number, frame in final_frames
        ):
            self._entries.pop()
            self.times, self.is_truncated = self.times[:-1], True

    def decode_from(self, index: int) -> Generator[IndexedFrame]:
        """Yield (frame index, frame) from a keyframe at or before frame `index` to the end."""
        for keyframe_rank in reversed(range(max(bisect_right(self.keyframe_indices, index), 1))):
            keyframe = self._keyframe_packets[keyframe_rank]
            decoded = self._decode_packets(keyframe)
            if not self._must_count_frames:
                start = self.keyframe_indices[keyframe_rank]
                indexed = (
                    (self._frame_indices.get(number, -1), frame) for number, frame in decoded
                )
                yield from (pair for pair in indexed if pair[0] >= start)
                return
            # Without timestamps, count from the keyframe. In an open group of pictures (GOP)
            # it is displayed after the packets that follow it directly, which cannot be decoded.
            decoded = _skip_to_packet(keyframe, decoded) if keyframe_rank else decoded
            head = list(islice(decoded, MAX_REORDER_FRAMES + 1))
            next_packet = min((number for number, _ in head[1:]), default=len(self._entries))
            start = next_packet - 1 - self._keyframe_packets[0] if keyframe_rank else 0
            if start <= index:
                yield from enumerate((frame for _, frame in chain(head, decoded)), start)
                return

    def _decode_packets(self, keyframe: int) -> Iterator[IndexedFrame]:
        """Yield (packet number, frame) in presentation order, from packet `keyframe`."""
        for number, packet in self._demux_packets(keyframe):
            if number == keyframe and (
                earlier := [number for number in self._palettes if number <= keyframe]
            ):
                packet.set_sidedata(self._palettes[earlier[-1]])
            packet.pts = packet.dts = number
            decoder = packet.stream
            with suppress(av.InvalidDataError):
                yield from ((frame.pts, frame) for frame in decoder.decode(packet))
            if number == len(self._entries) - 1:
                yield from ((frame.pts, frame) for frame in decoder.decode(None))
                return

    def _demux_packets(self, keyframe: int) -> Iterator[tuple[int, Any]]:
        """Yield numbered packets from `keyframe`, retrying earlier if a seek overshoots."""
        keyframe_rank = self._keyframe_packets.index(keyframe)
        for step_back in (0, 1, 4, keyframe_rank):
            with self._open_container() as file:
                stream = _get_video_stream(file)
                packets = (packet for packet in file.demux(stream) if packet.size)
                if step_back >= keyframe_rank:
                    yield from islice(enumerate(packets), keyframe, None)
                    return
                entry = self._entries[self._keyframe_packets[keyframe_rank - step_back]]
                try:
                    if self._seeks_by_byte:
                        file.seek(entry.position or 0, unsupported_byte_offset=True)
                    else:
                        file.seek(entry.pts or entry.dts or 0, stream=stream)
                except av.FFmpegError:
                    continue
                for packet in islice(packets, 64):
                    if (number := self._packet_numbers.get((packet.pos, packet.size))) is None:
                        continue
                    if number > keyframe:
                        break
                    yield from islice(
                        enumerate(chain([packet], packets), number), keyframe - number, None
                    )
                    return


def _skip_to_packet(number: int, decoded: Iterator[IndexedFrame]) -> Iterator[IndexedFrame]:
    return dropwhile(lambda pair: pair[0] != number, decoded)


def _is_truncated_asf(path: Path) -> bool:
    """Compare the file's size with the declared sizes of its header and data objects."""
    end = 0
    with path.open("rb") as file:
        for _ in range(2):
            file.seek(end)
            header = file.read(ASF_OBJECT_HEADER.size).ljust(ASF_OBJECT_HEADER.size, b"\xff")
            if (end := end + ASF_OBJECT_HEADER.unpack(header)[0]) > path.stat().st_size:
                return True
    return False


def _list_video_streams(file: InputContainer) -> list[VideoStream]:
    """List the decodable video streams, other than cover images."""
    return [
        stream
        for stream in file.streams.video
        if stream.cctx is not None and not stream.disposition & stream.disposition.attached_pic
    ]


def _get_video_stream(file: InputContainer) -> VideoStream:
    """Select the default stream, or else the largest.

    Muxers flag the first stream as the default unless told otherwise, so its flag is ignored.
    """
    if not (streams := _list_video_streams(file)):
        raise InputError("The file holds no decodable video stream.")

    def rank_stream(stream: VideoStream) -> tuple[bool, bool, int]:
        is_default = bool(stream.disposition & stream.disposition.default)
        is_selected = is_default and not streams[0].disposition & stream.disposition.default
        return is_selected, stream.frames != 1, stream.cctx.width * stream.cctx.height

    stream = max(streams, key=rank_stream)
    check_pixel_count(stream.cctx.height, stream.cctx.width)
    return stream
