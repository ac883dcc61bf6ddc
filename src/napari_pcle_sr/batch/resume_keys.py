"""Serialise the options and inputs of a conversion, so that a later run can recognise it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from napari_pcle_sr import __version__
from napari_pcle_sr.batch.options import ConversionOptions
from napari_pcle_sr.batch.resume_manifest import RECORD_VERSION, get_file_signature
from napari_pcle_sr.core.errors import InputError

# Version 1 wrote every one of these options, in this order.
VERSION_1_LOAD_KEYS = (
    "kind",
    "positions",
    "flat",
    "dark",
    "calibration",
    "pixel_size",
    "size",
    "noise",
    "mask",
    "merge_repeats",
)


def compute_resume_keys(
    conversion: ConversionOptions, inputs: Iterable[Path], is_redacted: bool = False
) -> dict[int, str]:
    """Serialise a conversion in each record version that can express it.

    Parameters
    ----------
    conversion : ConversionOptions
    inputs : iterable of Path
        Every file that the output depends on.
    is_redacted : bool, default False
        Whether burnt-in text is removed from the output, which version 1 never did.

    Returns
    -------
    dict of int to str
        The resume key by record version. Options at their default are omitted from the current
        one, so that adding an option invalidates no record.
    """
    values, defaults = list_stored_values(conversion), list_stored_values(ConversionOptions())
    signatures = [get_file_signature(path) for path in inputs]
    try:
        values_json, defaults_json = to_jsonable_python(values), to_jsonable_python(defaults)
    except ValueError:
        raise InputError("A batch's options must be paths or plain values, not arrays.") from None
    changed = {key: value for key, value in values_json.items() if value != defaults_json[key]}
    changed |= {"redacted": True} if is_redacted else {}
    document = {"package": __version__, "options": changed, "inputs": signatures}
    keys = {RECORD_VERSION: json.dumps(document, sort_keys=True)}
    if changed.keys() <= {"method", "weights", "scale", *VERSION_1_LOAD_KEYS}:
        keys[1] = _format_version_1_key(values, signatures)
    return keys


def list_stored_values(conversion: ConversionOptions) -> dict[str, Any]:
    """Map each option to its key in the record format. Keys stay when attributes are renamed.

    The device is omitted, so that a run can resume on other hardware.
    """
    options, load_options = conversion.options, conversion.load_options
    return {
        "method": conversion.method,
        "weights": options.weights,
        "scale": options.scale,
        "parameters": dict(options.parameters),
        "strength": options.strength,
        "boxes": conversion.redaction.boxes,
        "kind": load_options.kind,
        "positions": load_options.positions,
        "flat": load_options.flat,
        "dark": load_options.dark,
        "calibration": load_options.calibration,
        "reference": load_options.reference,
        "pixel_size": load_options.pixel_size,
        "size": load_options.size,
        "axes": load_options.axes,
        "plane": load_options.plane,
        "series": load_options.series,
        "frame_interval": load_options.frame_interval,
        "noise": load_options.noise,
        "mask": load_options.mask,
        "whole_frame": load_options.whole_frame,
        "merge_repeats": load_options.merge_repeats,
        "remove_pattern": load_options.remove_pattern,
        "pitch": load_options.pitch,
        "full_scale": load_options.full_scale,
    }


def _format_version_1_key(values: dict[str, Any], signatures: list[tuple[int, int]]) -> str:
    """Rebuild the text that release 0.1.0 hashed: the `repr` of its option classes."""
    texts = {key: repr(value) for key, value in values.items()}
    if kind := values["kind"]:
        texts["kind"] = f"<Kind.{kind.value.upper()}: '{kind.value}'>"
    load_text = ", ".join(f"{key}={texts[key]}" for key in VERSION_1_LOAD_KEYS)
    return (
        f"('0.1.0', Settings(method={texts['method']}, options=Options(device=None,"
        f" weights={texts['weights']}, scale={texts['scale']}), open=Opening({load_text})),"
        f" {signatures})"
    )
