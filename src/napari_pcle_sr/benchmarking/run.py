"""Run methods on every test case, locally or on a cluster."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from napari_pcle_sr.benchmarking.cases import BenchmarkInput, create_cases, list_inputs
from napari_pcle_sr.benchmarking.options import BenchmarkMethod, BenchmarkOptions
from napari_pcle_sr.benchmarking.table import BenchmarkTable, ScoreRow
from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.progress import report_progress
from napari_pcle_sr.core.validation import convert_validation_errors
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.data.selection import select_frames_evenly
from napari_pcle_sr.evaluation.comparison import SOURCE, Comparison
from napari_pcle_sr.evaluation.scoring import HOLD_OUT
from napari_pcle_sr.fibre.bundle import Bundle
from napari_pcle_sr.io.reading import prefix_errors
from napari_pcle_sr.io.signals import resolve_layout
from napari_pcle_sr.methods.base import check_parameter_names
from napari_pcle_sr.methods.registry import find_method, list_runnable_methods

type MethodOptions = dict[BenchmarkMethod, Options]


def benchmark_methods(
    inputs: str | Path | Recording | Iterable[str | Path | Recording],
    methods: Iterable[str | BenchmarkMethod] | None = None,
    options: BenchmarkOptions | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    executor: Executor | None = None,
) -> BenchmarkTable:
    """Score methods over a test set, with the same data and noise for each method.

    Parameters
    ----------
    inputs : path, Recording, or an iterable of them
        Images, recordings, and directories of either. Each file is one input.
    methods : iterable of str, optional
        Each is "[LABEL=]METHOD[:WEIGHTS]". Default: every method for `options.kind`.
    options : BenchmarkOptions, optional
    parameters : mapping, optional
        Registered methods' own parameters. The key "NAME" applies to every method that declares
        it, and "LABEL.NAME" to one row.
    executor : concurrent.futures.Executor, optional
        Runs one task per input, as a Dask client's executor does.

    Returns
    -------
    BenchmarkTable
    """
    options, parameters = options or BenchmarkOptions(), dict(parameters or {})
    sources = list_inputs([inputs] if isinstance(inputs, str | Path | Recording) else inputs)
    if not sources:
        raise InputError("inputs contains no image or recording.")
    method_options = _resolve_methods(methods, options, parameters)
    labels = [method.label for method in method_options]
    if (baseline := options.baseline or labels[0]) not in labels:
        raise InputError(f"baseline must be one of {', '.join(labels)}, got {baseline!r}.")
    bundle = None
    if options.kind != "capsule":
        bundle = resolve_layout(options.layout, options.fibres, options.size, options.seed)

    score_input = partial(_score_input, method_options, bundle, options)
    rows: list[ScoreRow] = []
    report_progress("Benchmarking", 0, len(sources))
    results = (executor.map if executor else map)(score_input, range(len(sources)), sources)
    for done, input_rows in enumerate(results, 1):
        rows += input_rows
        report_progress("Benchmarking", done, len(sources))
    return BenchmarkTable(rows, baseline, tuple(method_options), options, parameters)


def _resolve_methods(
    methods: Iterable[str | BenchmarkMethod] | None,
    options: BenchmarkOptions,
    parameters: dict[str, Any],
) -> MethodOptions:
    """Validate the methods before any work starts, and assign each its own options."""
    if methods is None:
        runnable = list_runnable_methods(options.kind, Options(scale=options.scale))
        methods = [SOURCE] * (options.kind == "pcle") + [method.name for method in runnable]
    with convert_validation_errors():
        rows = [BenchmarkMethod.model_validate(method) for method in methods]
    labels = [row.label for row in rows]
    if not labels or len(set(labels)) < len(labels):
        raise InputError(
            f"methods must have distinct labels (LABEL=METHOD:WEIGHTS), got {labels!r}."
        )
    is_source = [row.name == SOURCE and options.kind == "pcle" for row in rows]
    declared = {
        row: find_method(options.kind, row.name)
        for row, skipped in zip(rows, is_source, strict=True)
        if not skipped
    }
    shared = {key: value for key, value in parameters.items() if _get_label(key) not in labels}
    check_parameter_names(shared, list(declared.values()))
    resolved = dict.fromkeys(rows, Options(options.device))
    for row, method in declared.items():
        values = dict(method.select_parameters(shared)) | {
            key.rpartition(".")[2]: value
            for key, value in parameters.items()
            if _get_label(key) == row.label
        }
        check_parameter_names(values, [method])
        resolved[row] = Options(options.device, row.weights, options.scale, values)
    return resolved


def _get_label(parameter_key: str) -> str:
    return parameter_key.rpartition(".")[0]


def _score_input(
    method_options: MethodOptions,
    bundle: Bundle | None,
    options: BenchmarkOptions,
    input_index: int,
    source: BenchmarkInput,
) -> list[ScoreRow]:
    """Score every method on every case of one input."""
    rows = []
    with prefix_errors(source.name):
        for condition, recording in create_cases(
            source, bundle, options, options.seed + input_index
        ):
            if recording.modality.method_kind is not Kind(options.kind):
                raise InputError(f"It holds {recording.kind.phrase}, but kind is {options.kind!r}.")
            for method, own_options in method_options.items():
                names = [] if method.name == SOURCE else [method.name]
                comparison = Comparison(recording, names, own_options)
                for index in select_frames_evenly(len(recording), options.scored_frames):
                    scores, milliseconds = _score_frame(comparison, index, options.margin)
                    rows.append(
                        ScoreRow(
                            condition, method.label, input_index + 1, index, scores, milliseconds
                        )
                    )
    return rows


def _score_frame(comparison: Comparison, index: int, margin: int) -> tuple[dict[str, float], float]:
    """Return the scores of the comparison's one method, or of its source, and the time in ms."""
    milliseconds = np.nan
    if comparison.methods:
        result = comparison.get_result(comparison.methods[0])
        if index:
            result[index - 1]  # fills the caches, as playing the recording would
        comparison.recording.frames[index]  # reading is not timed
        start_time = perf_counter()
        image = result[index]
        milliseconds = 1000 * (perf_counter() - start_time)
    else:
        image = comparison.source_frames[index]
    if comparison.references is None:
        error = comparison.compute_hold_out_error(comparison.methods[0], image, index)
        return {HOLD_OUT: error}, milliseconds
    return comparison.compute_scores(image, index, margin=margin), milliseconds
