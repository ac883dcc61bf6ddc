"""One open recording: its loader, view state, frame scheduler and scores, wired together."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from psygnal import Signal

from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.evaluation.comparison import Comparison, Region
from napari_pcle_sr.ui.state.frame_scheduler import FrameScheduler
from napari_pcle_sr.ui.state.recording_loader import LoadEvent, RecordingLoader
from napari_pcle_sr.ui.state.recording_summary import describe_recording
from napari_pcle_sr.ui.state.score_history import ScoreHistory
from napari_pcle_sr.ui.state.settings import RecordingSource
from napari_pcle_sr.ui.state.tasks import BackgroundTask, TaskManager
from napari_pcle_sr.ui.state.view_state import ViewState
from napari_pcle_sr.ui.workarounds.process_tuning import trim_heap

# By displayed comparison, for napari's File > Save, which receives only a layer's data.
layer_redactions: WeakKeyDictionary[Comparison, RedactionOptions] = WeakKeyDictionary()


class ReconstructionSession:
    """The state behind a dock that displays a recording. Call it on the GUI thread.

    Attributes
    ----------
    loader : RecordingLoader
        The source, its settings and the comparison built from them.
    view : ViewState
        The selected methods, view mode and region.
    scheduler : FrameScheduler
        The displayed frame.
    scores : ScoreHistory
        The scores computed so far.
    redaction : RedactionOptions
        Applies to every export, and is reset for each new source.
    summary : str
        What was measured from the recording; empty until it has been computed.
    """

    changed = Signal()  # the loader or the view changed
    summary_changed = Signal()
    redaction_changed = Signal()

    def __init__(self, tasks: TaskManager) -> None:
        # The order of construction is the executors' priority for the progress bar.
        self.tasks = tasks
        self.loader = RecordingLoader(tasks)
        self._export_executor = tasks.create_executor()
        self.view = ViewState()
        self.scores = ScoreHistory(tasks, self.view)
        self.scheduler = FrameScheduler(tasks)
        self._summary_executor = tasks.create_executor()
        self.summary, self.redaction = "", RedactionOptions()
        self.loader.loaded.connect(self._on_loaded)
        self.loader.changed.connect(self._emit_changed)
        self.view.changed.connect(self._on_view_changed)
        self.scheduler.frame_ready.connect(self._on_frame_ready)

    @property
    def recording(self) -> Recording | None:
        """The open recording."""
        return self.loader.recording

    @property
    def comparison(self) -> Comparison | None:
        """The comparison of the open recording."""
        return self.loader.comparison

    @property
    def methods(self) -> tuple[str, ...]:
        """The selected methods."""
        return self.view.methods

    def open_source(
        self, source: RecordingSource, methods: Iterable[str] | None = None, **settings: Any
    ) -> None:
        """Open a recording in the background. See `RecordingLoader.open_source`."""
        self.loader.open_source(source, methods, **settings)

    def update_settings(self, **changes: Any) -> None:
        """Apply settings in the background. See `RecordingLoader.update_settings`."""
        self.loader.update_settings(**changes)

    def set_next_settings(self, **settings: Any) -> None:
        """Set the settings of the next recording that is opened."""
        self.loader.next_settings = settings

    def set_region(self, region: Region | None) -> None:
        """Score only `region`. An invalid one is reported in the status line."""
        with self.tasks.catch_input_errors():
            self.view.set_region(region)

    def set_redaction(self, redaction: RedactionOptions) -> None:
        """Set what exports and napari's File > Save redact."""
        self.redaction = redaction
        if self.comparison:
            layer_redactions[self.comparison] = redaction
        self.redaction_changed.emit()

    def run_export(self, label: str, export: Callable[[Comparison], str]) -> None:
        """Run an export in the background, unless one is running already.

        Parameters
        ----------
        label : str
            Text of the progress bar.
        export : callable
            Receives its own copy of the comparison, with the selected methods, and returns the
            message for the status line.
        """
        if self._export_executor.task:
            self.tasks.show_error("Another export is still running; wait for it, or cancel it.")
        elif self.comparison:
            comparison = self.comparison.with_methods(self.methods)
            self.tasks.show_message("")
            self._export_executor.submit(
                label, lambda _: export(comparison), self.tasks.show_message
            )

    def close(self) -> None:
        """Close the recording. A running export continues."""
        self.loader.close()
        self._reset_results()
        self.view.set_comparison(None)

    def _reset_results(self) -> None:
        self.summary = ""
        self._summary_executor.cancel()
        self.scores.clear_scores()
        self.scheduler.set_comparison(self.comparison)

    def _on_loaded(self, event: LoadEvent) -> None:
        self.set_redaction(RedactionOptions() if event.is_new_source else self.redaction)
        if event.is_new_source:
            self.scheduler.requested_index = 0
        self._reset_results()
        methods = (*self.methods, *event.methods) if event.is_reload else event.methods
        self.view.set_comparison(self.comparison, methods, event.is_reload)

    def _emit_changed(self) -> None:
        self.changed.emit()

    def _on_view_changed(self) -> None:
        self.scheduler.set_outputs(self.methods, self.view.create_derived_maps(), self.view.region)
        self.changed.emit()

    def _on_frame_ready(self) -> None:
        if frame := self.scheduler.current_frame:
            self.scores.add_displayed_frame(frame)
        if self.comparison and not self.summary and not self._summary_executor.task:
            worker = partial(_compute_summary, self.comparison.recording)
            self._summary_executor.submit("", worker, self._set_summary)

    def _set_summary(self, summary: str) -> None:
        self.summary = summary
        self.summary_changed.emit()


def _compute_summary(recording: Recording, task: BackgroundTask) -> str:
    trim_heap()  # by now the previous recording is freed and the first frame is displayed
    return describe_recording(recording)
