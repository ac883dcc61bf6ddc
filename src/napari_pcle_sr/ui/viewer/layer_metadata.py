"""The provenance that a result layer carries in `layer.metadata`."""

from dataclasses import asdict
from enum import StrEnum
from typing import Any

from napari_pcle_sr import __version__
from napari_pcle_sr.evaluation.comparison import REFERENCE, SOURCE, Comparison
from napari_pcle_sr.io.load_options import LoadOptions


def create_layer_metadata(
    comparison: Comparison, label: str, load_options: LoadOptions
) -> dict[str, Any]:
    """Return the method and the settings behind the images of `label`, as JSON types.

    Files, arrays and free text may identify a patient, so each is recorded as "custom".
    The source and the reference have no method.
    """
    metadata: dict[str, Any] = {"pcle_sr_version": __version__}
    settings = dict(load_options) | {
        "kind": comparison.recording.kind,
        "self_test": comparison.is_self_test,
    }
    if label not in (SOURCE, REFERENCE):
        metadata["method"] = label
        settings |= asdict(comparison.get_method_options(label))
    standard_names = {name: settings[name] for name in ("axes", "device") if name in settings}
    return metadata | {"settings": _mask_identifiers(settings) | standard_names}


def _mask_identifiers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _mask_identifiers(item) for name, item in value.items()}
    if isinstance(value, StrEnum):
        return value.value
    return value if isinstance(value, int | float | None) else "custom"
