"""The scores of every frame that has been displayed or scored so far."""

from dataclasses import replace

from psygnal import Signal

from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.evaluation.comparison import HOLD_OUT, FrameComparison
from napari_pcle_sr.ui.state.frame_scheduler import DEBOUNCE_SECONDS
from napari_pcle_sr.ui.state.tasks import BackgroundTask, TaskManager
from napari_pcle_sr.ui.state.view_state import ViewState


class ScoreHistory:
    """Scores by method, score name and frame index, for the view's comparison and region."""

    changed = Signal()

    def __init__(self, tasks: TaskManager, view: ViewState) -> None:
        self._view = view
        self._all_frames_executor = tasks.create_executor()
        self._hold_out_executor = tasks.create_executor()
        self._series: dict[tuple[str, str], dict[int, float]] = {}
        view.region_changed.connect(self.clear_scores)

    def clear_scores(self) -> None:
        """Discard all scores, and cancel the tasks that would add more."""
        self._all_frames_executor.cancel()
        self._hold_out_executor.cancel()
        self._series = {}

    def get_series(self, method: str, score_name: str) -> dict[int, float]:
        """Return one score of one method, by frame index."""
        return self._series.get((method, score_name), {})

    def get_frame_scores(self, method: str, index: int) -> dict[str, float]:
        """Return the scores computed so far for one method on one frame, by score name."""
        return {
            score_name: series[index]
            for (series_method, score_name), series in self._series.items()
            if series_method == method and index in series
        }

    def add_displayed_frame(self, frame: FrameComparison) -> None:
        """Record a frame's scores, and compute its hold-out errors in the background."""
        self._record_scores(frame)
        self._submit_hold_out(frame)

    def score_all_frames(self) -> None:
        """Score the selected methods on every frame, in the background."""
        if not (comparison := self._view.comparison):
            return
        region, methods = self._view.region, self._view.methods
        scored = {
            (method, index) for (method, _), series in self._series.items() for index in series
        }

        def compute_scores(task: BackgroundTask) -> None:
            for index in range(len(comparison)):
                report_progress("Scoring", index, len(comparison))
                if missing := [method for method in methods if (method, index) not in scored]:
                    frame = comparison.compare_frame(index, missing, region)
                    task.send_to_gui(self._record_scores, frame)

        self._all_frames_executor.submit("Scoring", compute_scores, lambda _: None)

    def _record_scores(self, frame: FrameComparison) -> None:
        for method, result in frame.outcomes.items():
            for score_name, value in result.scores.items():
                self._series.setdefault((method, score_name), {})[frame.index] = value
        self.changed.emit()

    def _submit_hold_out(self, frame: FrameComparison) -> None:
        """Debounce the hold-out error, which would triple the time per frame in playback."""
        comparison, region = self._view.comparison, self._view.region
        if not comparison or HOLD_OUT not in comparison.score_names:
            return
        missing_methods = [
            method
            for method in frame.outcomes
            if frame.index not in self.get_series(method, HOLD_OUT)
        ]

        def compute_errors(task: BackgroundTask) -> None:
            task.cancelled.wait(DEBOUNCE_SECONDS)
            for completed, method in enumerate(missing_methods):
                report_progress("Scoring", completed, len(missing_methods))
                result = frame.outcomes[method]
                error = comparison.compute_hold_out_error(method, result.image, frame.index, region)
                outcomes = {method: replace(result, scores={HOLD_OUT: error})}
                task.send_to_gui(self._record_scores, replace(frame, outcomes=outcomes))

        if missing_methods:
            self._hold_out_executor.submit("", compute_errors, lambda _: None)
        else:
            self._hold_out_executor.cancel()
