"""The names by which the API, the command and the dock select a source."""

from pathlib import Path

from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.live.directory import DirectorySource
from napari_pcle_sr.live.options import LiveOptions
from napari_pcle_sr.live.replay import ReplaySource, SimulatedProbe
from napari_pcle_sr.live.source import FrameSource

SIMULATED_PROBE = "simulated"
SourceLike = FrameSource | Recording | Path | str


def create_source(source: SourceLike, options: LiveOptions) -> FrameSource:
    """Create the source that `source` names. See `LiveSession` for the names."""
    if isinstance(source, FrameSource):
        return source
    if isinstance(source, Recording):
        return ReplaySource(source, options.loop)
    if source == SIMULATED_PROBE:
        return SimulatedProbe()
    scheme, separator, name = source.partition(":") if isinstance(source, str) else ("", "", "")
    path = Path(source)
    match scheme if separator else "":
        case "replay":
            return ReplaySource(Path(name), options.loop)
        case "camera":
            return _create_camera(name, options)
        case "lavfi":
            return _create_camera(name, options, scheme)
    if path.is_char_device():
        return _create_camera(str(path), options)
    return DirectorySource(path) if path.is_dir() else ReplaySource(path, options.loop)


def _create_camera(name: str, options: LiveOptions, device_format: str = "") -> FrameSource:
    """Create a camera source, importing PyAV on first use."""
    from napari_pcle_sr.live.camera import DEVICE_FORMAT, CameraSource

    return CameraSource(name, options.camera_options, device_format or DEVICE_FORMAT)
