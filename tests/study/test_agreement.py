import numpy as np
import pytest

from napari_pcle_sr.study import Study, compute_agreement, merge
from napari_pcle_sr.study.agreement import compute_fleiss_kappa


def test_kappa_matches_its_definition():
    counts = np.array([[3, 0], [0, 3], [2, 1], [3, 0]])
    observed, chance = (1 + 1 + 1 / 3 + 1) / 4, (8 / 12) ** 2 + (4 / 12) ** 2
    kappa, low, high = compute_fleiss_kappa(counts, np.arange(4))
    assert kappa == pytest.approx((observed - chance) / (1 - chance))
    assert low < kappa < high


def test_interval_covers_the_true_kappa():
    """Readers who are right with probability 0.8 on balanced cases have a kappa of 0.36."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        positives = rng.binomial(4, rng.choice([0.2, 0.8], 40))
        _, low, high = compute_fleiss_kappa(np.c_[positives, 4 - positives], np.arange(40))
        covered.append(low <= 0.36 <= high)
    assert 0.9 < np.mean(covered) < 0.99


def test_pairs_are_compared_by_method_not_by_side(study_path, simulate_reader):
    study = Study(study_path)
    rankings = {"Ann": ["delaunay", "nw-gauss"], "Bo": ["nw-gauss", "delaunay"]}
    logs = merge(simulate_reader(study, *each).path for each in rankings.items())
    opposed, unanimous, _ = compute_agreement(logs)
    assert (opposed.methods, opposed.questions, opposed.kappa) == ("delaunay vs nw-gauss", 4, -1)
    assert np.isnan(unanimous.kappa)
    assert compute_agreement(logs[:1]) == []
