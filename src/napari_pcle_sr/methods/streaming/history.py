"""A recording that grows by one frame at a time, in bounded memory."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property

from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.fusion import WINDOW_LENGTH

HISTORY_FRAMES = WINDOW_LENGTH + 3


class FrameHistory:
    """A growing sequence of frames, of which only the last `HISTORY_FRAMES` can be read."""

    def __init__(self, first_frame: Array) -> None:
        self._frames, self._frame_count = deque([first_frame], HISTORY_FRAMES), 1
        self.dtype = first_frame.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._frame_count, *self._frames[0].shape

    def __len__(self) -> int:
        return self._frame_count

    def __getitem__(self, index: int, /) -> Array:
        return self._frames[range(self._frame_count)[index] - self._frame_count]

    def append_frame(self, frame: Array) -> None:
        self._frames.append(frame)
        self._frame_count += 1

    def copy_readable_frames(self) -> FrameHistory:
        """Return a history that starts at the oldest readable frame."""
        first_frame, *later_frames = self._frames
        history = FrameHistory(first_frame)
        for frame in later_frames:
            history.append_frame(frame)
        return history


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamRecording(Recording):
    """Distinct frames, each stored also without the fixed pattern that was known on its arrival."""

    corrected_frames: Frames

    @cached_property
    def corrected_signals(self) -> Frames:
        return self.corrected_frames

    def append_frame(self, frame: Array, corrected_frame: Array) -> None:
        """Extend this recording in place."""
        frames, corrected_frames = self._get_histories()
        frames.append_frame(frame)
        corrected_frames.append_frame(corrected_frame)

    def copy_readable_frames(self) -> StreamRecording:
        """Return an independent recording, all of whose frames can be read until it grows."""
        frames, corrected = (history.copy_readable_frames() for history in self._get_histories())
        return replace(self, frames=frames, corrected_frames=corrected)

    def _get_histories(self) -> tuple[FrameHistory, FrameHistory]:
        assert isinstance(self.frames, FrameHistory)
        assert isinstance(self.corrected_frames, FrameHistory)
        return self.frames, self.corrected_frames
