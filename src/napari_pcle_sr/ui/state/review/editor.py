"""Edits to the open review, which apply to the frame or the mosaic on screen."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from psygnal import Signal

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.findings import Drawing, Finding, FindingKey
from napari_pcle_sr.review.document import Review, ReviewSaveError
from napari_pcle_sr.ui.state.review.mosaics import MosaicState
from napari_pcle_sr.ui.state.review.player import Player
from napari_pcle_sr.ui.state.tasks import BackgroundTask, TaskManager

POSITION_INTERVAL_SECONDS = 1  # between writes of the position during playback


class ReviewEditor:
    """Applies edits, saves the position, and keeps the reviews that could not be saved.

    Attributes
    ----------
    review : Review or None
    is_unwritable : bool
        Whether the review needs another directory.
    unsaved_reviews : list of Review
        The reviews, open or not, whose edits are in memory only.
    """

    changed = Signal()
    directory_needed = Signal()  # the first edit of a review could not be saved

    def __init__(self, tasks: TaskManager, player: Player, mosaics: MosaicState) -> None:
        self._tasks, self._player, self._mosaics = tasks, player, mosaics
        self._position_executor, self._position_time = tasks.create_executor(), 0.0
        self.review: Review | None = None
        self.is_unwritable = False
        self.unsaved_reviews: list[Review] = []
        self._note_key: FindingKey | None = None  # if the last edit was to this finding's note
        player.changed.connect(self._submit_position)
        player.reached_end.connect(self.mark_read)

    def set_review(self, review: Review | None) -> None:
        """Save the position of the open review, and edit `review` from now on."""
        self.save_position()
        self.review, self._note_key = review, None
        directory = review.path.parent if review else None
        self.is_unwritable = review in self.unsaved_reviews or bool(
            directory and directory.exists() and not os.access(directory, os.W_OK)
        )
        self.changed.emit()

    @property
    def view(self) -> Finding | None:
        """The finding on screen; a blank one if that frame or mosaic is not marked."""
        if not (self.review and self._player.frame):
            return None
        mosaic = self._mosaics.mosaic
        blank = mosaic.finding if mosaic else Finding(frame=self._player.frame.frame_index)
        return self.review.get_finding(blank.key) or blank

    def mark_view(self) -> None:
        """Pause, and make what is on screen a finding."""
        self.pause_on_view()
        if (view := self.view) and self.review and not self.review.get_finding(view.key):
            self.apply_edit(lambda review: review.set_finding(view))
            self._note_key = view.key  # so that one undo removes the mark with its note

    def pause_on_view(self) -> None:
        """Stop at the frame on screen, also if a later one has been requested."""
        self._player.set_playing(False)
        if (frame := self._player.frame) and not self._mosaics.mosaic:
            self._mosaics.hide_mosaic()  # one that is being stitched must not replace the frame
            self._player.seek_frame(frame.frame_index)

    def set_note(self, note: str) -> None:
        """Set the note of what is on screen. Consecutive calls are undone together."""
        if (view := self.view) and view.note != note:
            finding, merge_undo = view.model_copy(update={"note": note}), self._note_key == view.key
            self.apply_edit(lambda review: review.set_finding(finding, merge_undo=merge_undo))
            self._note_key = view.key

    def add_drawing(self, drawing: Drawing) -> None:
        """Add a drawing to what is on screen, which marks it."""
        if view := self.view:
            finding = view.model_copy(update={"drawings": (*view.drawings, drawing)})
            self.apply_edit(lambda review: review.set_finding(finding))

    def remove_last_drawing(self) -> None:
        """Remove the most recent drawing on screen."""
        if (view := self.view) and view.drawings:
            finding = view.model_copy(update={"drawings": view.drawings[:-1]})
            self.apply_edit(lambda review: review.set_finding(finding))

    def remove_view(self) -> None:
        """Remove the finding on screen."""
        if (view := self.view) and self.review and self.review.get_finding(view.key):
            self.apply_edit(lambda review: review.remove_finding(view))

    def undo_change(self) -> None:
        """Revert the last edit, and show the finding that it restores or changes."""
        if review := self.review:
            previous_findings = set(review.findings)
            self.apply_edit(Review.undo_change)
            for finding in set(review.findings) - previous_findings:
                self.show_finding(finding)

    def mark_read(self) -> None:
        """Tick the recording in the worklist."""
        self.apply_edit(Review.set_read)

    def show_finding(self, finding: Finding) -> None:
        """Pause on the frame or the mosaic of `finding`."""
        self._player.set_playing(False)
        self._mosaics.hide_mosaic()
        self._player.seek_frame(finding.frame)
        if finding.mosaic_last_frame is not None:
            self._mosaics.show_finding(finding)

    def show_adjacent_finding(self, step: int) -> None:
        """Show the next finding for a `step` of 1, or the previous one for -1."""
        mosaic = self._mosaics.mosaic
        key = mosaic.finding.key if mosaic else (self._player.position, -1)
        findings = self.review.findings[::step] if self.review else ()
        adjacent = (each for each in findings if (each.key > key if step > 0 else each.key < key))
        if finding := next(adjacent, None):
            self.show_finding(finding)

    def apply_edit(self, edit: Callable[[Review], object], review: Review | None = None) -> None:
        """Call `edit` with `review`, by default the open one, and report a failure to save."""
        if not (review := review or self.review):
            return
        self._note_key, needs_directory = None, False
        try:
            edit(review)
        except InputError as error:
            self._tasks.show_error(str(error))
        except ReviewSaveError as error:
            self.is_unwritable |= review is self.review
            if needs_directory := review.has_unsaved_edits and review not in self.unsaved_reviews:
                self.unsaved_reviews.append(review)
                self._tasks.show_error(str(error))
        else:
            self.unsaved_reviews = [each for each in self.unsaved_reviews if each.has_unsaved_edits]
        self.changed.emit()
        if needs_directory:
            self.directory_needed.emit()

    def set_directory(self, directory: Path) -> None:
        """Save the open review, if it is unwritable, and the unsaved ones in `directory`."""
        open_reviews = [self.review] if self.review and self.is_unwritable else []
        with self._tasks.catch_input_errors():
            for review in {*self.unsaved_reviews, *open_reviews}:
                review.set_directory(directory)
            self.unsaved_reviews, self.is_unwritable = [], False
            self._tasks.show_message(f"Findings are saved in {directory.name}.")
        self.changed.emit()

    def save_position(self) -> None:
        """Write the position now. A failure is not worth interrupting the user for."""
        self._position_executor.cancel()
        if self.review and self._player.frame:
            with suppress(ReviewSaveError):
                self.review.set_position(self._player.position)

    def _submit_position(self, _: object = None) -> None:
        """Write the position in the background, as a slow drive would interrupt playback."""
        review, position = self.review, self._player.position
        if not (review and self._player.frame) or review.state.position == position:
            return
        is_early = monotonic() - self._position_time < POSITION_INTERVAL_SECONDS
        if self._position_executor.task or (self._player.is_playing and is_early):
            return

        def write_position(task: BackgroundTask) -> None:
            with suppress(ReviewSaveError):
                review.set_position(position)

        self._position_time = monotonic()
        self._position_executor.submit("", write_position, self._submit_position)
