"""One recording's review, which is saved at every change."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any

from napari_pcle_sr.core.atomic import find_unused_path
from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.findings import Drawing, Finding, FindingKey
from napari_pcle_sr.io.directories import RecordingFiles
from napari_pcle_sr.io.sequences import locate_recording
from napari_pcle_sr.review import storage
from napari_pcle_sr.review.storage import ReviewState

type _Change = Callable[[ReviewState], ReviewState]


class ReviewSaveError(PcleError):
    """A change is in memory only. `Review.set_directory` saves it elsewhere."""


class Review:
    """The findings, position, pixel size and redaction boxes of one recording.

    Each change is applied to the file's current content, so two windows on one recording keep
    each other's findings. If it cannot be written, `ReviewSaveError` is raised and the change
    is kept for the next write.

    Parameters
    ----------
    source : path or sequence of paths
        A file, a directory of frames, or the image files of one recording.

    Attributes
    ----------
    files : tuple of Path
        The recording's files.
    path : Path
        The findings file, which exists from the first change.
    state : ReviewState
        Immutable, with `findings` in order of time, `position` (a frame index), `is_read`,
        `pixel_size` (µm), `boxes` (see `RedactionOptions`) and `kind`.
    note : str
        Empty, unless the findings file was damaged and has been renamed.

    Raises
    ------
    InputError
        If the findings file is unreadable or of a later version. It is left unchanged.
    """

    def __init__(self, source: str | Path | Sequence[str | Path]) -> None:
        self.files: RecordingFiles = locate_recording(source)[0]
        self._directory = self.files[0].absolute().parent
        fingerprint = storage.compute_fingerprint(self.files)
        name = storage.get_file_name(self.files, fingerprint)
        self.path = (
            storage.find_findings_file(self.files, lambda: fingerprint)
            or storage.get_output_directory(self._directory) / name
        ).absolute()
        self.state = self._saved_state = ReviewState(fingerprint=fingerprint)
        self.note = ""
        try:
            self.state = self._saved_state = self._read_state()
        except storage.DamagedFindingsError as error:
            backup_path = find_unused_path(self.path.with_suffix(".damaged"))
            try:
                self.path.rename(backup_path)
            except OSError:
                raise error from None
            self.note = f"{error} It is kept as {backup_path.name}."
        self._unsaved_changes: list[_Change] = []
        self._undo_stack: list[_Change] = []
        self._lock = RLock()

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The findings, in order of time."""
        return self.state.findings

    @property
    def can_undo(self) -> bool:
        """Whether `undo_change` has a change to revert."""
        return bool(self._undo_stack)

    @property
    def has_unsaved_edits(self) -> bool:
        """Whether a finding, the pixel size or a box could not be written."""
        names = ("findings", "pixel_size", "boxes")
        return any(getattr(self.state, name) != getattr(self._saved_state, name) for name in names)

    def get_finding(self, key: FindingKey) -> Finding | None:
        """Return the finding whose `Finding.key` is `key`, if there is one."""
        return next((finding for finding in self.findings if finding.key == key), None)

    def set_finding(self, finding: Finding, *, merge_undo: bool = False) -> None:
        """Add `finding`, in place of any on the same frame or mosaic.

        With `merge_undo`, this change and the previous one are undone together.
        """
        if not (merge_undo and self._undo_stack):
            previous = self.get_finding(finding.key)
            self._undo_stack.append(partial(_replace_finding, finding.key, previous))
        self._apply_change(partial(_replace_finding, finding.key, finding))

    def remove_finding(self, finding: Finding) -> None:
        """Remove the finding on the frame or mosaic of `finding`."""
        previous = self.get_finding(finding.key)
        self._undo_stack.append(partial(_replace_finding, finding.key, previous))
        self._apply_change(partial(_replace_finding, finding.key, None))

    def calibrate_scale(self, line: Drawing, length_um: float) -> None:
        """Set the pixel size from a line along a scale bar that is `length_um` long."""
        if not (line.length_px > 0 and length_um > 0):
            raise InputError(
                f"line and length_um must be > 0, got {line.length_px:g} px and {length_um:g} µm."
            )
        self.set_pixel_size(length_um / line.length_px)

    def set_pixel_size(self, pixel_size: float | None) -> None:
        """Set the µm per pixel of the recording. None selects what its file states, if anything."""
        self._set_field("pixel_size", pixel_size, can_undo=True)

    def set_boxes(self, boxes: Iterable[Sequence[int]]) -> None:
        """Set the boxes that every export covers. See `RedactionOptions`."""
        self._set_field("boxes", tuple(map(tuple, boxes)))

    def set_position(self, index: int) -> None:
        """Set the frame at which the recording reopens."""
        self._set_field("position", index)

    def set_read(self, is_read: bool = True) -> None:
        """Set whether the worklist shows the recording as read."""
        self._set_field("is_read", is_read)

    def set_kind(self, kind: Kind | None) -> None:
        """Set the type of data that the recording reopens as. None selects the inferred one."""
        self._set_field("kind", kind)

    def undo_change(self) -> None:
        """Revert the last change to a finding or to the pixel size, if there is one."""
        if self._undo_stack:
            self._apply_change(self._undo_stack.pop())

    def set_directory(self, directory: str | Path) -> None:
        """Save in `directory` from now on, as later reviews of the recording's directory will."""
        with self._lock:
            previous_path, self.path = self.path, Path(directory).absolute() / self.path.name
            try:
                self._write_changes()
            except ReviewSaveError:
                self.path = previous_path
                raise
            storage.set_output_directory(self._directory, self.path.parent)

    def _set_field(self, name: str, value: Any, can_undo: bool = False) -> None:
        previous = getattr(self.state, name)
        if getattr(_replace_field(name, value, self.state), name) != previous:
            if can_undo:
                self._undo_stack.append(partial(_replace_field, name, previous))
            self._apply_change(partial(_replace_field, name, value))

    def _apply_change(self, change: _Change) -> None:
        with self._lock:
            self.state = change(self.state)
            self._unsaved_changes.append(change)
            self._write_changes()

    def _write_changes(self) -> None:
        """Replay the unsaved changes on the file's content, and replace the file."""
        try:
            if (state := self._read_state()) == self._saved_state:
                state = self.state
            else:
                for change in self._unsaved_changes:
                    state = change(state)
            storage.write_model(self.path, state)
        except PcleError as error:
            raise ReviewSaveError(str(error)) from error
        self.state = self._saved_state = state
        self._unsaved_changes.clear()

    def _read_state(self) -> ReviewState:
        if self.path.exists():
            return storage.read_state(self.path, self.state.fingerprint)
        return self._saved_state


def _replace_field(name: str, value: Any, state: ReviewState) -> ReviewState:
    return ReviewState(**dict(state) | {name: value})


def _replace_finding(key: FindingKey, finding: Finding | None, state: ReviewState) -> ReviewState:
    findings = [other for other in state.findings if other.key != key]
    findings += [finding] if finding else []
    return _replace_field("findings", sorted(findings, key=lambda other: other.key), state)
