"""Preference statistics of a study, pooled and per reader."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.study.records import AnswerLog, AnswerRecord, ReaderChoice

UPPER_QUANTILE = 0.975  # of a two-sided 95% confidence interval
ALL_OTHERS = "all others"


@dataclass(frozen=True)
class PreferenceRow:
    """One row of a summary. Field names are CSV columns."""

    reader: str  # empty for all readers pooled
    method: str
    against: str  # a method, or ALL_OTHERS
    preferred: int
    no_difference: int
    not_preferred: int
    frames: int
    preference: float  # the fraction of trials won; a tie counts as half
    low: float  # bounds of the 95% confidence interval
    high: float


def summarise(logs: Sequence[AnswerLog]) -> list[PreferenceRow]:
    """Compute each method's preference, against all others and against each one.

    Parameters
    ----------
    logs : sequence of AnswerLog
        One per reader, as returned by `merge`. Incomplete logs are included.

    Returns
    -------
    list of PreferenceRow
        The rows of all readers pooled, then those of each reader.
    """
    return [
        row
        for reader, answers in group_answers(logs, AnswerRecord).items()
        for row in _iter_preferences(reader, answers)
    ]


def group_answers[Record](
    logs: Sequence[AnswerLog], record_class: type[Record]
) -> dict[str, list[Record]]:
    """Return all readers' answers under the key "", then each reader's under their name."""
    if not any(log.answers for log in logs):
        raise InputError("No reader has answered a question yet.")
    answers_by_reader: dict[str, list[Record]] = {}
    for log in logs:
        for answer in log.answers:
            if isinstance(answer, record_class):
                answers_by_reader.setdefault(log.header.reader, []).append(answer)
    if not answers_by_reader:
        raise InputError("Use summarise for a study of pairs, and summarise_diagnoses otherwise.")
    pooled_answers = [answer for answers in answers_by_reader.values() for answer in answers]
    return {"": pooled_answers, **answers_by_reader}


def compute_wilson_interval(
    scores_by_frame: Sequence[Sequence[float]],
) -> tuple[float, float, float]:
    """Compute a proportion and its 95% Wilson score interval from clustered scores.

    Answers about one frame are correlated, so the interval uses an effective sample size.
    It is derived from the between-frame variance with a degrees-of-freedom correction [2]_,
    and clipped to the range from the frame count to the answer count.

    Parameters
    ----------
    scores_by_frame : sequence of sequence of float
        For each frame, the score of each answer: 0 (loss), 0.5 (tie) or 1 (win).

    Returns
    -------
    proportion, lower_bound, upper_bound : float

    References
    ----------
    .. [1] E. B. Wilson, "Probable inference, the law of succession, and statistical
       inference", Journal of the American Statistical Association 22, 1927.
    .. [2] E. L. Korn and B. I. Graubard, "Confidence intervals for proportions with small expected
       number of positive counts estimated from survey data", Survey Methodology 24, 1998.
    """
    sums, counts = np.array([(sum(scores), len(scores)) for scores in scores_by_frame]).T
    frame_count, answer_count = len(scores_by_frame), counts.sum()
    proportion, z = sums.sum() / answer_count, ndtri(UPPER_QUANTILE)
    binomial_variance, effective_count = proportion * (1 - proportion), frame_count
    if frame_count > 1 and 0 < proportion < 1:
        residual_sum = np.sum((sums - proportion * counts) ** 2)
        variance = frame_count / (frame_count - 1) * residual_sum / answer_count**2
        variance *= (stdtrit(frame_count - 1, UPPER_QUANTILE) / z) ** 2  # Student's t correction
        effective_count = np.clip(
            binomial_variance / max(variance, 1e-12), frame_count, answer_count
        )
    shrinkage = z**2 / effective_count
    centre = (proportion + shrinkage / 2) / (1 + shrinkage)
    half_width = np.sqrt(shrinkage * binomial_variance + shrinkage**2 / 4) / (1 + shrinkage)
    return (
        float(proportion),
        float(np.clip(centre - half_width, 0, proportion)),
        float(np.clip(centre + half_width, proportion, 1)),
    )


def _iter_preferences(reader: str, answers: Iterable[AnswerRecord]) -> Iterable[PreferenceRow]:
    """Group the scores by (method, opponent) and frame, and yield a row for each group."""
    scores: dict[tuple[str, str], dict[tuple[int, int], list[float]]]
    scores = defaultdict(lambda: defaultdict(list))
    for answer in answers:
        is_tie = answer.choice is ReaderChoice.NO_DIFFERENCE
        left_score = 0.5 if is_tie else float(answer.choice is ReaderChoice.LEFT)
        for method, opponent, score in (
            (answer.left, answer.right, left_score),
            (answer.right, answer.left, 1 - left_score),
        ):
            for against in (ALL_OTHERS, opponent):
                scores[method, against][answer.recording, answer.frame].append(score)
    for method, against in sorted(scores, key=lambda key: (key[1] != ALL_OTHERS, key)):
        scores_by_frame = list(scores[method, against].values())
        histogram = Counter(score for frame_scores in scores_by_frame for score in frame_scores)
        counts = histogram[1], histogram[0.5], histogram[0], len(scores_by_frame)
        interval = compute_wilson_interval(scores_by_frame)
        yield PreferenceRow(reader, method, against, *counts, *interval)
