"""A benchmark's scores, and their summary per condition and method."""

import shlex
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from napari_pcle_sr.benchmarking.options import BenchmarkMethod, BenchmarkOptions
from napari_pcle_sr.core.frames import Array

UPPER_QUANTILE = 0.975  # of a 95% interval


class ScoreRow(NamedTuple):
    """One method's scores on one frame. Inputs are numbered from 1, and never named."""

    condition: str
    method: str
    input: int
    frame: int
    scores: dict[str, float]
    milliseconds: float


class ScoreSummary(NamedTuple):
    """One score over the inputs. With one input, the deviation and the interval are NaN."""

    mean: float
    deviation: float
    gain: float  # the mean difference from the baseline
    gain_low: float
    gain_high: float


class SummaryRow(NamedTuple):
    """One method in one condition. `milliseconds` is the median time per frame."""

    condition: str
    method: str
    input_count: int
    scores: dict[str, ScoreSummary]
    milliseconds: float


@dataclass(frozen=True, eq=False)
class BenchmarkTable:
    """The result of `benchmark_methods`.

    Attributes
    ----------
    rows : list of ScoreRow
    baseline : str
        The label that gains refer to.
    methods, options, parameters
        The arguments of the run.
    """

    rows: list[ScoreRow]
    baseline: str
    methods: tuple[BenchmarkMethod, ...]
    options: BenchmarkOptions
    parameters: dict[str, Any]

    @cached_property
    def summary(self) -> list[SummaryRow]:
        """Means, sample standard deviations and paired Student's t intervals, over inputs.

        An input's frames are not independent, so they are averaged first. Inputs with and without
        a reference have different scores, and are summarised apart.
        """
        groups: dict[tuple[str, tuple[str, ...]], dict[str, list[ScoreRow]]]
        groups = defaultdict(lambda: defaultdict(list))
        for row in self.rows:
            groups[row.condition, tuple(row.scores)][row.method].append(row)
        summary = []
        for (condition, names), rows_by_method in groups.items():
            baseline = _average_frames(rows_by_method[self.baseline])
            for method, rows in rows_by_method.items():
                values = _average_frames(rows)
                scores = dict(
                    zip(names, map(_summarise_score, values, baseline, strict=True), strict=True)
                )
                milliseconds = float(np.median([row.milliseconds for row in rows]))
                summary.append(SummaryRow(condition, method, values.shape[1], scores, milliseconds))
        return summary

    @property
    def command_options(self) -> str:
        """The options of ``pcle-sr benchmark`` that repeat the run, quoted for a POSIX shell."""
        arguments = [f"--method={method}" for method in self.methods]
        arguments += [f"--param={name}={value}" for name, value in self.parameters.items()]
        for name, value in self.options:
            if name == "layout" and value is not None:
                value = value.absolute() if isinstance(value, Path) else "LAYOUT"
            if value is not None:
                text = ",".join(value) if isinstance(value, tuple) else value
                arguments.append(f"--{name.replace('_', '-')}={text}")
        return shlex.join(arguments)


def _average_frames(rows: list[ScoreRow]) -> Array:
    """Return each input's mean scores, (score, input)."""
    scores_by_input = defaultdict(list)
    for row in rows:
        scores_by_input[row.input].append(list(row.scores.values()))
    return np.transpose([np.mean(scores, axis=0) for scores in scores_by_input.values()])


@np.errstate(invalid="ignore")  # a perfect result has an infinite PSNR
def _summarise_score(values: Array, baseline: Array) -> ScoreSummary:
    """Summarise one score per input, and its paired differences from the baseline's."""
    differences, count = values - baseline, len(values)
    deviation = half_width = np.nan
    if count > 1:
        deviation = values.std(ddof=1)
        half_width = stdtrit(count - 1, UPPER_QUANTILE) * differences.std(ddof=1) / np.sqrt(count)
    gain = differences.mean()
    statistics = values.mean(), deviation, gain, gain - half_width, gain + half_width
    return ScoreSummary(*map(float, statistics))
