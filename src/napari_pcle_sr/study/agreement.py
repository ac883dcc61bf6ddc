"""Agreement between readers: Fleiss' kappa, with a jackknife interval."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.study.records import AnswerLog, DiagnosisRecord, ReaderChoice
from napari_pcle_sr.study.summary import UPPER_QUANTILE


@dataclass(frozen=True)
class AgreementRow:
    """Agreement on one method's diagnoses, or on one pair of methods. Fields are CSV columns.

    A value is NaN where it is undefined, as when every answer is the same.
    """

    methods: str
    questions: int  # answered by at least two readers
    kappa: float
    low: float  # bounds of the 95% confidence interval
    high: float


def compute_agreement(logs: Sequence[AnswerLog]) -> list[AgreementRow]:
    """Compute Fleiss' kappa over the questions that at least two readers have answered.

    Parameters
    ----------
    logs : sequence of AnswerLog
        One per reader, as returned by `merge`.

    Returns
    -------
    list of AgreementRow
        Empty with fewer than two readers.
    """
    tallies: dict[str, dict[tuple[int, int], Counter[str | None]]]
    tallies = defaultdict(lambda: defaultdict(Counter))
    for answer in (answer for log in logs for answer in log.answers):
        if isinstance(answer, DiagnosisRecord):
            methods, category = answer.method, answer.diagnosis
        else:  # the preferred method, as readers see it on different sides
            methods = " vs ".join(sorted((answer.left, answer.right)))
            sides = {ReaderChoice.LEFT: answer.left, ReaderChoice.RIGHT: answer.right}
            category = answer.choice and sides.get(answer.choice)
        tallies[methods][answer.recording, answer.frame][category] += 1
    rows = []
    for methods, by_case in sorted(tallies.items()):
        if shared := {case: tally for case, tally in by_case.items() if tally.total() > 1}:
            categories = list({category for tally in shared.values() for category in tally})
            counts = np.array([[tally[each] for each in categories] for tally in shared.values()])
            # A recording's frames share its diagnosis; preferences are per frame.
            clusters = (
                [case[0] for case in shared] if logs[0].header.diagnoses else range(len(shared))
            )
            rows.append(
                AgreementRow(
                    methods, len(shared), *compute_fleiss_kappa(counts, np.array(clusters))
                )
            )
    return rows


@np.errstate(invalid="ignore", divide="ignore")
def compute_fleiss_kappa(counts: Array, clusters: Array) -> tuple[float, float, float]:
    """Compute Fleiss' kappa, and a 95% interval by leaving out one cluster at a time.

    Parameters
    ----------
    counts : (n, k) int array
        The readers who chose each category for each question. Rows sum to at least 2, and each
        has the same weight.
    clusters : (n,) array
        Questions with the same value are not independent.

    Returns
    -------
    kappa, lower_bound, upper_bound : float

    References
    ----------
    J. L. Fleiss, "Measuring nominal scale agreement among many raters", Psychological Bulletin
    76, 1971.
    """
    reader_counts = counts.sum(1, keepdims=True)
    proportions = counts / reader_counts
    agreements = (proportions * (counts - 1) / (reader_counts - 1)).sum(1)

    def compute_kappa(mask: Array) -> float:
        chance = np.square(proportions[mask].mean(0)).sum()
        return float((agreements[mask].mean() - chance) / (1 - chance))

    kappa, labels = compute_kappa(np.ones(len(counts), bool)), np.unique(clusters)
    if len(labels) < 2:
        return kappa, np.nan, np.nan
    replicates = [compute_kappa(clusters != label) for label in labels]
    degrees = len(labels) - 1
    half_width = stdtrit(degrees, UPPER_QUANTILE) * np.sqrt(degrees * np.var(replicates))
    low, high = np.clip([kappa - half_width, kappa + half_width], -1, 1).tolist()
    return kappa, low, high
