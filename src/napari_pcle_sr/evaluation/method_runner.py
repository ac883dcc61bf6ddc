"""Several methods on one recording, each with its own weights and parameters."""

from dataclasses import replace

from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.base import check_parameter_names
from napari_pcle_sr.methods.registry import (
    find_method,
    find_method_for_weights,
    list_methods,
    list_runnable_methods,
    select_default_method,
)
from napari_pcle_sr.methods.result import Result


def get_default_methods(recording: Recording, options: Options | None = None) -> tuple[str, ...]:
    """Return the names of the baseline and the default method, if they can run with `options`."""
    methods = list_runnable_methods(recording.kind, options or Options())
    baseline = next((method for method in methods if method.is_baseline), None)
    default = select_default_method(methods, len(recording))
    return tuple(method.name for method in (baseline, default) if method)


class MethodRunner:
    """Creates each method's `Result` on first use, and caches it.

    Attributes
    ----------
    retrained_method : Method or None
        The method that `options.weights` was trained for. All others use their shipped weights.
    """

    def __init__(self, recording: Recording, options: Options) -> None:
        self._recording, self._options = recording, options
        self._results: dict[str, Result] = {}
        self.retrained_method = (
            find_method_for_weights(options.weights, recording.kind) if options.weights else None
        )
        check_parameter_names(options.parameters, list_methods(recording.kind))

    def get_options(self, name: str) -> Options:
        """Return the options of the method `name`: its own weights and validated parameters."""
        method, options = find_method(self._recording.kind, name), self._options
        return replace(
            options,
            weights=options.weights if method == self.retrained_method else None,
            parameters=method.validate_parameters(method.select_parameters(options.parameters)),
        )

    def get_result(self, name: str) -> Result:
        """Return the lazy frames of the method `name`."""
        if name not in self._results:
            self._results[name] = Result(self._recording, name, self.get_options(name))
        return self._results[name]
