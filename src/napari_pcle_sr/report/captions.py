"""The report's legend, method table and reproduction command."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from napari_pcle_sr.data.redaction import RedactionOptions, describe_redaction
from napari_pcle_sr.data.selection import format_frames
from napari_pcle_sr.evaluation.comparison import (
    REFERENCE,
    SCORE_DESCRIPTIONS,
    SOURCE,
    Comparison,
    Region,
)
from napari_pcle_sr.evaluation.provenance import compute_weights_hash
from napari_pcle_sr.methods.registry import find_method

NUMBER_OR_BOOLEAN = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false", re.IGNORECASE)


def build_captions(
    comparison: Comparison,
    frame_indices: list[int],
    region: Region | None,
    keep_names: bool,
    redaction: RedactionOptions,
    labels: Mapping[str, str] | None,
) -> dict[str, Any]:
    """Return the template's text variables. The parameters are those of `save_report`."""
    kind = comparison.recording.kind
    methods = [find_method(kind, name) for name in comparison.methods]
    legend = {SOURCE: kind.modality.source_description}
    legend |= {method.name: method.summary for method in methods}
    if comparison.references is not None:
        legend[REFERENCE] = _describe_reference(comparison, keep_names)
    if labels:
        legend = {label: legend[label] for label in labels}
    retrained_name = comparison.retrained_method and comparison.retrained_method.name
    return {
        "legend": legend,
        "method_rows": [
            (
                method,
                compute_weights_hash(comparison, method.name),
                method.name == retrained_name,
                comparison.get_result(method.name).device,
            )
            for method in methods
        ],
        "wipe_labels": _get_initial_wipe_labels(comparison),
        "score_descriptions": {name: SCORE_DESCRIPTIONS[name] for name in comparison.score_names},
        "redaction_note": describe_redaction(comparison.input_recording, redaction),
        "command": _build_command_line(comparison, frame_indices, region, redaction),
    }


def _get_initial_wipe_labels(comparison: Comparison) -> tuple[str, str]:
    """Return the source, or the first method unless the source is a baseline, and the last one."""
    first, last = comparison.methods[0], comparison.methods[-1]
    uses_source = comparison.recording.modality.source_is_baseline or first == last
    return SOURCE if uses_source else first, last


def _describe_reference(comparison: Comparison, keep_names: bool) -> str:
    if keep_names or comparison.is_self_test:
        return f"The reference image: {comparison.reference_name}."
    return "The reference image that was stored with the recording, or selected for it."


def _build_command_line(
    comparison: Comparison,
    frame_indices: list[int],
    region: Region | None,
    redaction: RedactionOptions,
) -> str:
    """Build the command that reproduces the report, with upper-case placeholders for files."""
    recording, modality = comparison.recording, comparison.recording.modality
    arguments = ["pcle-sr compare RECORDING", f"--kind {recording.kind}"]
    arguments += [f"--{name} {value}" for name, value in (recording.selection or {}).items()]
    arguments += [f"-m {name}" for name in comparison.methods]
    arguments.append(f"--at {format_frames(frame_indices).replace(' ', '')}")
    if modality.supports_scale:
        arguments.append(f"--scale {comparison.scale}")
    if modality.applies_option("calibration"):
        arguments.append(f"--size {max(comparison.shape)}")
    if recording.pixel_size and modality.has_camera_frames:
        pixel_size = comparison.pixel_size if comparison.is_self_test else recording.pixel_size
        arguments.append(f"--pixel-size {pixel_size:.6g}")
    if region:
        arguments.append(f"--region {' '.join(map(str, region))}")
    arguments += ["--keep-outside"] * redaction.keep_outside
    arguments += [f"--redact {','.join(map(str, box))}" for box in redaction.boxes]
    overrides = {
        "noise": recording.noise,
        "pitch": recording.pitch,
        "full-scale": recording.full_scale,
    }
    arguments += [f"--{name} {value}" for name, value in overrides.items() if value is not None]
    arguments += ["--no-remove-pattern"] * (not recording.remove_pattern)
    if (strength := comparison.options.strength) < 1:
        arguments.append(f"--strength {strength:g}")
    if comparison.is_self_test:
        arguments.append("--self-test")
    elif modality.applies_option("mask"):
        if recording.mask is not None:
            arguments.append("--whole-frame" if recording.mask.all() else "--mask MASK")
        arguments += ["--no-merge-repeats"] * (not recording.merge_repeats)
    if comparison.retrained_method and comparison.retrained_method.name in comparison.methods:
        arguments.append("--weights WEIGHTS")
    for name, value in comparison.options.parameters.items():
        # Any other value could be a path, and so identify a patient.
        text = value if NUMBER_OR_BOOLEAN.fullmatch(str(value)) else "VALUE"
        arguments.append(f"--param {shlex.quote(f'{name}={text}')}")
    return " ".join([*arguments, "--report report.html"])
