"""A worklist and its open recording: the loader, the player, mosaics and the review's editor."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.review.display import get_original_label
from napari_pcle_sr.review.document import Review
from napari_pcle_sr.review.export import select_review_methods
from napari_pcle_sr.review.worklist import WorklistEntry, apply_status, load_worklist
from napari_pcle_sr.ui.state.recording_loader import LoadEvent, RecordingLoader
from napari_pcle_sr.ui.state.review.editor import ReviewEditor
from napari_pcle_sr.ui.state.review.mosaics import MosaicState
from napari_pcle_sr.ui.state.review.player import Player
from napari_pcle_sr.ui.state.tasks import TaskManager


class ReviewSession:
    """The state behind the Review dock. Call it on the GUI thread.

    Attributes
    ----------
    entries : list of WorklistEntry
    entry_index : int
        Of the recording that is open or loading.
    comparison : Comparison or None
        Of the open recording. Its last method gives the enhanced frames.
    """

    changed = Signal()  # another recording, or other settings
    worklist_changed = Signal()

    def __init__(self, tasks: TaskManager) -> None:
        # The order of construction is the executors' priority for the progress bar.
        self.tasks = tasks
        self._open_executor = tasks.create_executor()
        self.loader = RecordingLoader(tasks)
        self._export_executor = tasks.create_executor()
        self.player = Player(tasks)
        self.mosaics = MosaicState(tasks, self.player)
        self.editor = ReviewEditor(tasks, self.player, self.mosaics)
        self.entries: list[WorklistEntry] = []
        self.entry_index = 0
        self.comparison: Comparison | None = None
        self._preferred_method: str | None = None  # kept from one recording to the next
        self._loading_review: Review | None = None
        self.loader.loaded.connect(self._on_loaded)
        self.loader.changed.connect(self._emit_changed)
        self.editor.changed.connect(self._update_entry)

    @property
    def pixel_size(self) -> float | None:
        """µm per pixel of the recording: as calibrated, or else as its file states."""
        review, comparison = self.editor.review, self.comparison
        if not (review and comparison):
            return None
        return review.state.pixel_size or comparison.recording.pixel_size

    def open_paths(self, paths: Sequence[Path]) -> None:
        """List the recordings in files and directories, and open the first unread one."""

        def open_worklist(entries: list[WorklistEntry]) -> None:
            self.close_recording()
            self.entries = entries
            self.open_entry(next((i for i, entry in enumerate(entries) if not entry.is_read), 0))

        self.tasks.show_message("")
        self._open_executor.submit("Opening", lambda _: load_worklist(*paths), open_worklist)

    def open_entry(self, index: int) -> None:
        """Close the open recording, and open entry `index` if there is one."""
        if not 0 <= index < len(self.entries):
            return
        self.close_recording()
        self.entry_index, files, source = (
            index,
            self.entries[index].files,
            self.entries[index].source,
        )
        unsaved = next((each for each in self.editor.unsaved_reviews if each.files == files), None)

        def load_recording(review: Review) -> None:
            self._loading_review = review
            self.loader.open_source(
                source,
                kind=review.state.kind,
                strength=self.loader.settings.options.strength,
            )

        self.worklist_changed.emit()
        self._open_executor.submit("Opening", lambda _: unsaved or Review(source), load_recording)

    def open_next_entry(self) -> None:
        """Tick the open recording as read, and open the next one."""
        self.editor.mark_read()
        self.open_entry(self.entry_index + 1)

    def set_entry_read(self, index: int, is_read: bool) -> None:
        """Set whether entry `index`, open or not, is ticked."""
        with self.tasks.catch_input_errors():
            review = self.editor.review if index == self.entry_index else None
            review = review or Review(self.entries[index].source)
            self.editor.apply_edit(partial(Review.set_read, is_read=is_read), review)
            self.entries[index] = apply_status(self.entries[index], review.state)
        self.worklist_changed.emit()

    def list_methods(self) -> list[str]:
        """List the methods that can give the enhanced frames."""
        if not self.comparison:
            return []
        return sorted(self.loader.runnable_methods - {get_original_label(self.comparison)})

    def select_method(self, name: str) -> None:
        """Enhance with this method, here and in later recordings that it applies to."""
        self._preferred_method = name
        self._show_comparison(self.player.position)

    def update_settings(self, **changes: Any) -> None:
        """Apply settings in the background, or retry a recording that failed to load with them."""
        if self.loader.failed_request:
            self.loader.retry_open(**changes)
        elif self.comparison:
            self.loader.update_settings(**changes)

    def set_boxes(self, review: Review, redaction: RedactionOptions) -> None:
        """Store the redaction boxes in `review`, and apply them to its mosaics."""
        if review.state.boxes == redaction.boxes:
            return
        self.editor.apply_edit(partial(Review.set_boxes, boxes=redaction.boxes), review)
        if review is self.editor.review:
            mosaic = self.mosaics.mosaic
            self.mosaics.set_comparison(self.comparison, RedactionOptions(boxes=redaction.boxes))
            if mosaic:
                self.mosaics.show_finding(mosaic.finding)

    def run_export(self, export: Callable[[], Path], on_saved: Callable[[Path], object]) -> None:
        """Call `export` in the background, unless another is running, and then `on_saved`."""
        if self._export_executor.task:
            self.tasks.show_error("Another export is still running; wait for it, or cancel it.")
        else:
            self.tasks.show_message("")
            self._export_executor.submit("Saving", lambda _: export(), on_saved)

    def close_recording(self) -> None:
        """Save the position and release the recording. A running export continues."""
        self._open_executor.cancel()
        self.editor.set_review(None)
        self.loader.close()
        self._show_comparison(0)

    def _on_loaded(self, event: LoadEvent) -> None:
        review = self._loading_review
        assert review
        position = review.state.position if event.is_new_source else self.player.position
        if event.is_new_source:
            self.editor.set_review(review)
            notes = self.loader.recording.notes if self.loader.recording else ()
            self.tasks.show_message(" ".join((review.note, *notes)).strip(), bool(review.note))
        kind: Kind | None = self.loader.settings.load_options.kind
        self._show_comparison(position)
        self.editor.apply_edit(lambda review: review.set_kind(kind))

    def _show_comparison(self, position: int) -> None:
        comparison, review = self.loader.comparison, self.editor.review
        if comparison:
            method = self._preferred_method
            is_runnable = method in self.loader.runnable_methods - {get_original_label(comparison)}
            comparison = select_review_methods(comparison, method if is_runnable else None)
        self.comparison = comparison
        selection = self.player.selection if comparison else None
        self.player.set_comparison(comparison, position)
        self.player.set_selection(selection)
        redaction = RedactionOptions(boxes=review.state.boxes if review else ())
        self.mosaics.set_comparison(comparison, redaction)
        self.changed.emit()

    def _update_entry(self) -> None:
        if review := self.editor.review:
            entry = self.entries[self.entry_index]
            if (updated_entry := apply_status(entry, review.state)) != entry:
                self.entries[self.entry_index] = updated_entry
                self.worklist_changed.emit()

    def _emit_changed(self) -> None:
        self.changed.emit()
