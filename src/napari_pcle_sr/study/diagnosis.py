"""Diagnostic accuracy and confidence per method, pooled and per reader."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from napari_pcle_sr.study.records import AnswerLog, DiagnosisRecord
from napari_pcle_sr.study.summary import compute_wilson_interval, group_answers


@dataclass(frozen=True)
class AccuracyRow:
    """One row of a diagnostic study's summary. Field names are CSV columns.

    The accuracy and its 95% interval are None where no true diagnosis is known.
    """

    reader: str  # empty for all readers pooled
    method: str
    answers: int
    mean_confidence: float
    answers_with_truth: int
    correct: int
    accuracy: float | None
    low: float | None
    high: float | None


def summarise_diagnoses(logs: Sequence[AnswerLog]) -> list[AccuracyRow]:
    """Compute each method's accuracy against the true diagnoses in the study's plan.

    A recording has one true diagnosis, so the interval treats recordings as the clusters.

    Parameters
    ----------
    logs : sequence of AnswerLog
        One per reader, as returned by `merge`.

    Returns
    -------
    list of AccuracyRow
        The rows of all readers pooled, then those of each reader.
    """
    rows = []
    for reader, answers in group_answers(logs, DiagnosisRecord).items():
        for method in sorted({answer.method for answer in answers}):
            own_answers = [answer for answer in answers if answer.method == method]
            scores: dict[int, list[float]] = defaultdict(list)
            for answer in own_answers:
                if truth := logs[0].get_true_diagnosis(answer.recording):
                    scores[answer.recording].append(answer.diagnosis == truth)
            clusters = list(scores.values())
            rows.append(
                AccuracyRow(
                    reader,
                    method,
                    len(own_answers),
                    fmean(answer.confidence or 0 for answer in own_answers),
                    sum(map(len, clusters)),
                    round(sum(map(sum, clusters))),
                    *(compute_wilson_interval(clusters) if clusters else (None, None, None)),
                )
            )
    return rows
