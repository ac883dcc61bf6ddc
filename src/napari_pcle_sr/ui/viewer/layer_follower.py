"""Keeps the Reconstruct dock up to date with a layer that another plugin changes."""

from napari.layers import Image
from qtpy.QtCore import QObject, QTimer

from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.state.settings import LayerFrames
from napari_pcle_sr.ui.viewer.layer_frames import get_layer_frames
from napari_pcle_sr.ui.viewer.layer_watcher import LayerWatcher

POLL_INTERVAL_MS = 200


class LayerFollower:
    """Reloads the session when its layer has changed, but only once the last results are shown."""

    def __init__(self, session: ReconstructionSession, parent: QObject) -> None:
        self._session = session
        self._watchers: dict[LayerFrames, LayerWatcher] = {}
        self._stale_frames: set[LayerFrames] = set()
        self._timer = QTimer(parent)
        self._timer.timeout.connect(self._reload_if_stale)

    def follow_layer(self, layer: Image, frames: LayerFrames) -> None:
        """Follow `layer` for as long as `frames` is one of the session's inputs."""
        self._watchers[frames] = LayerWatcher(layer, lambda: self._stale_frames.add(frames))
        self._timer.start(POLL_INTERVAL_MS)

    def close(self) -> None:
        """Stop following."""
        self._release_watchers(())

    def _release_watchers(self, frames_in_use: tuple[object, ...]) -> None:
        for frames in [frames for frames in self._watchers if frames not in frames_in_use]:
            self._watchers.pop(frames).close()
            self._stale_frames.discard(frames)
        if not self._watchers:
            self._timer.stop()

    def _reload_if_stale(self) -> None:
        loader, tasks = self._session.loader, self._session.tasks
        if tasks.busy or loader.failed_request:
            return
        self._release_watchers((loader.source, *loader.settings.layers.values()))
        for watcher in self._watchers.values():
            watcher.check_for_change()  # the layer is hidden, so napari ignores its refreshes
        stale_frames, self._stale_frames = self._stale_frames, set()
        with tasks.catch_input_errors():
            for frames in stale_frames:
                frames.frames = get_layer_frames(self._watchers[frames].layer).frames
            if stale_frames:
                loader.reload_source()
