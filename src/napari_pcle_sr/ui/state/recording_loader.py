"""Loading a recording and building its comparison, in the background."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from psygnal import Signal

from napari_pcle_sr.core.errors import InputError, PcleError
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.io.load import apply_overrides, is_readable, load_recording
from napari_pcle_sr.io.reading import prefix_errors
from napari_pcle_sr.methods.registry import (
    find_method,
    find_method_for_weights,
    list_runnable_methods,
)
from napari_pcle_sr.ui.state.settings import (
    DockSettings,
    LayerFrames,
    RecordingSource,
    get_source_name,
)
from napari_pcle_sr.ui.state.tasks import BackgroundTask, TaskManager


@dataclass(frozen=True, eq=False)
class LoadRequest:
    """A source, its settings, and the methods to select; None selects the defaults."""

    source: RecordingSource
    settings: DockSettings
    methods: tuple[str, ...] | None = None


class LoadEvent(NamedTuple):
    """What a successful load changed."""

    is_new_source: bool
    is_reload: bool  # the same source and modality, with other settings
    methods: tuple[str, ...]  # to select; on a reload, in addition to the current selection


class _LoadResult(NamedTuple):
    settings: DockSettings
    base_recording: Recording  # before `apply_overrides`
    recording: Recording
    comparison: Comparison
    runnable_methods: frozenset[str]


class RecordingLoader:
    """Opens sources and applies settings. A failed request leaves the open recording unchanged.

    Attributes
    ----------
    source, settings, recording, comparison
        Those of the last successful request.
    runnable_methods : frozenset of str
        The methods that can run with `settings`.
    failed_request : LoadRequest or None
        A readable source that failed to load, which other settings may open.
    next_settings : dict
        Values for the next source that is opened.
    """

    loaded = Signal(LoadEvent)
    changed = Signal()  # a request failed, or the settings changed with no recording open

    def __init__(self, tasks: TaskManager) -> None:
        self._tasks, self._executor = tasks, tasks.create_executor()
        self.settings = DockSettings()
        self.next_settings: dict[str, Any] = {}
        self.close()

    def close(self) -> None:
        """Cancel any request and release the recording."""
        self._executor.cancel()
        self.source: RecordingSource | None = None
        self.recording: Recording | None = None
        self.comparison: Comparison | None = None
        self.runnable_methods = frozenset[str]()
        self.failed_request: LoadRequest | None = None
        self._base_recording: Recording | None = None
        self._last_request: LoadRequest | None = None

    @property
    def input_paths(self) -> tuple[Path, ...]:
        """The files in use, which no export may overwrite."""
        weights = self.settings.options.weights
        return (
            *([weights] if weights else ()),
            *(self.recording.sources if self.recording else ()),
        )

    def open_source(
        self, source: RecordingSource, methods: Iterable[str] | None = None, **values: Any
    ) -> None:
        """Open a source. Only the device, and weights that match it, carry over from the last.

        Parameters
        ----------
        source : Path, list of Path, LayerFrames or Recording
        methods : iterable of str, optional
            The methods to select. Default: the baseline and the default method.
        **values
            Settings, named as for `DockSettings.get_value`.
        """
        inherited = {name: self.settings.get_value(name) for name in ("device", "weights")}
        values, self.next_settings = inherited | self.next_settings | values, {}
        if isinstance(source, Path | list):  # sources compare by identity, so this forces a read
            source = copy(source)
        request = LoadRequest(source, DockSettings(), None if methods is None else tuple(methods))
        self._submit_request(request, values)

    def update_settings(self, **values: Any) -> None:
        """Change the settings of the recording that is loading or open, or else of the next."""
        if self._executor.task and self._last_request:
            self._submit_request(self._last_request, values)
        elif self.source is not None:
            self._submit_request(LoadRequest(self.source, self.settings), values)
        else:
            with self._tasks.catch_input_errors():
                self.settings = self.settings.with_values(**values)
                self.next_settings |= values
                self._tasks.show_message("That will apply to the recording that you open.")
            self.changed.emit()

    def reload_source(self) -> None:
        """Read the open source and the layers in use again, keeping the settings and the view."""
        self._base_recording = None
        self.update_settings(**self.settings.layers)

    def retry_open(self, **values: Any) -> None:
        """Submit `failed_request` again, with these settings changed."""
        if self.failed_request:
            self._submit_request(self.failed_request, values)

    def _submit_request(self, request: LoadRequest, values: dict[str, Any]) -> None:
        try:
            request = replace(request, settings=request.settings.with_values(**values))
        except InputError as error:
            self._on_error(str(error))
            return
        source, is_new_source = request.source, request.source is not self.source
        load_options = request.settings.load_options
        needs_read = is_new_source or load_options.requires_reload(self.settings.load_options)
        base_recording = None if needs_read else self._base_recording
        previous_weights = self.settings.options.weights

        def load_source(task: BackgroundTask) -> _LoadResult:
            try:
                return _load_request(request, base_recording, previous_weights)
            except PcleError:
                if is_new_source and (not isinstance(source, Path | list) or is_readable(source)):
                    task.send_to_gui(self._set_failed_request, request)
                raise

        self._last_request, self.failed_request = request, None
        self._tasks.show_message("")
        on_success = partial(self._on_success, request)
        self._executor.submit(
            f"Opening {get_source_name(source)}", load_source, on_success, self._on_error
        )

    def _set_failed_request(self, request: LoadRequest) -> None:
        self.failed_request = request

    def _on_error(self, message: str) -> None:
        self._tasks.show_error(message)
        self.changed.emit()

    def _on_success(self, request: LoadRequest, result: _LoadResult) -> None:
        comparison, is_new_source = result.comparison, request.source is not self.source
        has_same_kind = self.recording is not None and self.recording.kind is result.recording.kind
        is_reload = has_same_kind and not is_new_source
        previous_weights, weights = self.settings.options.weights, result.settings.options.weights
        methods = comparison.methods if request.methods is None else request.methods
        if is_reload:
            retrained_method = comparison.retrained_method if weights != previous_weights else None
            methods = (retrained_method.name,) if retrained_method else ()
        elif previous_weights and not weights:
            self._tasks.show_message(
                f"{previous_weights.name} does not apply here: the built-in weights are used."
            )
        self.source, self.settings, self.comparison = request.source, result.settings, comparison
        self._base_recording, self.recording = result.base_recording, result.recording
        self.runnable_methods = result.runnable_methods
        self.loaded.emit(LoadEvent(is_new_source, is_reload, methods))


def _load_request(
    request: LoadRequest, base_recording: Recording | None, previous_weights: Path | None
) -> _LoadResult:
    """Read the source unless `base_recording` is given, and build the comparison."""
    settings = request.settings
    if base_recording is None:
        base_recording = _read_source(request.source, settings)
        weights = settings.options.weights
        if weights and weights == previous_weights and not _weights_match(weights, base_recording):
            settings = settings.with_values(weights=None)
    kind, modality = base_recording.kind, base_recording.modality
    # The form hides these for other modalities, so their values must not cause an error.
    inapplicable = {
        name: None for name in ("noise", "mask", "pitch") if not modality.applies_option(name)
    }
    recording = apply_overrides(
        base_recording, settings.load_options.model_copy(update=inapplicable)
    )
    for name in request.methods or ():
        find_method(kind, name)
    self_test = settings.self_test and modality.supports_self_test
    with prefix_errors(recording.name):
        comparison = Comparison(recording, options=settings.options, self_test=self_test)
    _ = comparison.contrast_limits, recording.signals  # cached now, off the GUI thread
    _ = recording.channels and recording.channel_limits
    runnable_methods = list_runnable_methods(kind, settings.options)
    for method in runnable_methods:  # an invalid value must fail before it replaces a valid one
        method.validate_parameters(method.select_parameters(settings.options.parameters))
    method_names = frozenset(method.name for method in runnable_methods)
    return _LoadResult(settings, base_recording, recording, comparison, method_names)


def _read_source(source: RecordingSource, settings: DockSettings) -> Recording:
    """Call `load_recording`, adding the names, axes, pixel size and interval that layers carry."""
    options = settings.load_options.select_read_options()
    if isinstance(source, LayerFrames):
        names = ("pixel_size", "frame_interval", "axes")
        options = options.model_copy(
            update={name: getattr(options, name) or getattr(source, name) for name in names}
        )
        recording = load_recording(source.frames, options, name=source.name)
    else:
        recording = load_recording(source, options)
    if reference := settings.layers.get("reference"):
        return replace(recording, reference_name=reference.name)
    return recording


def _weights_match(weights: Path, recording: Recording) -> bool:
    try:
        find_method_for_weights(weights, recording.kind)
    except InputError:  # also a missing or damaged file, which must not block every recording
        return False
    return True
