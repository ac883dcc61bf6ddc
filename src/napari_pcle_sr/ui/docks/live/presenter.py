"""Draws a session's newest images. It polls, so a slow window never queues frames."""

from time import perf_counter

from psygnal import Signal

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.live.processor import LiveResult
from napari_pcle_sr.live.session import LiveSession
from napari_pcle_sr.live.source import SourceFrame
from napari_pcle_sr.live.statistics import FrameMeter
from napari_pcle_sr.ui.docks.live.display import LiveDisplay

MAX_RESULT_AGE_SECONDS = 0.3  # after this the source is shown without waiting for its result


class LivePresenter:
    """Connects one session to the display.

    Attributes
    ----------
    meter : FrameMeter
        Measures the results that reached the screen.
    """

    result_drawn = Signal(LiveResult)

    def __init__(self, session: LiveSession, display: LiveDisplay) -> None:
        self.meter = FrameMeter()
        self._session, self._display = session, display
        self._result: LiveResult | None = None
        self._frame: SourceFrame | None = None
        self._mosaic: Array | None = None
        self._result_time = 0.0
        display.clear_images()

    def update_display(self) -> None:
        """Draw whatever is new. A new mosaic waits for the next result, to save a repaint."""
        result, frame, display = self._session.result, self._session.frame, self._display
        if result and result is not self._result:
            if self._result and not _has_same_geometry(result, self._result):
                display.reset_contrast()
            self._result, self._result_time = result, perf_counter()
            if not self._frame or self._frame.arrival_time <= result.frame.arrival_time:
                self._frame = result.frame
                display.show_source(result.source_image, result.recording.channels)
            display.show_result(result)
            self._update_mosaic()
            display.repaint()
            self.meter.add_frame(result.index, result.frame.arrival_time)
            self.result_drawn.emit(result)
        elif perf_counter() - self._result_time > MAX_RESULT_AGE_SECONDS:
            if frame and frame is not self._frame and self._is_image(frame.values):
                self._frame = frame
                display.show_source(frame.values, self._session.source.channels)
            if self._session.reconstruction_error and display.result_view.pixels is not None:
                display.result_view.set_image(None, "No result")  # the last is not live
            self._update_mosaic()
        elif not self._session.is_running:
            self._update_mosaic()

    def _is_image(self, values: Array) -> bool:
        return values.ndim > 1 and self._session.load_options.positions is None

    def _update_mosaic(self) -> None:
        if (mosaic := self._session.mosaic_preview) is not self._mosaic:
            self._mosaic = mosaic
            self._display.show_mosaic(mosaic)


def _has_same_geometry(first: LiveResult, second: LiveResult) -> bool:
    a, b = first.recording, second.recording
    has_same_layout = (a.frames.shape[1:], a.frames.dtype) == (b.frames.shape[1:], b.frames.dtype)
    return has_same_layout and (a.calibration and a.calibration.gains) is (
        b.calibration and b.calibration.gains
    )
