import csv

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit
from scipy.stats import binomtest

from napari_pcle_sr import InputError
from napari_pcle_sr.study import Sitting, Study, answers_beside, merge, save_summary, summarise
from napari_pcle_sr.study.summary import ALL_OTHERS, compute_wilson_interval


@pytest.mark.parametrize("win_count", [0, 3, 14, 20])
def test_interval_matches_scipy_for_independent_answers(win_count):
    expected = binomtest(win_count, 20).proportion_ci(method="wilson")
    scores_by_frame = [[1]] * win_count + [[0]] * (20 - win_count)
    assert compute_wilson_interval(scores_by_frame) == pytest.approx((win_count / 20, *expected))


def test_perfectly_correlated_readers_do_not_narrow_interval():
    single_reader_scores = [[1], [1], [0], [1], [0], [1]]
    assert compute_wilson_interval([frame * 10 for frame in single_reader_scores]) == pytest.approx(
        compute_wilson_interval(single_reader_scores)
    )


@pytest.mark.parametrize("logit_std", [0, 1, 3])
def test_interval_has_nominal_coverage(logit_std):
    """Five readers on 20 frames, some of which favour the method more than others."""
    rng = np.random.default_rng(0)
    probabilities = expit(0.8 + logit_std * rng.standard_normal((600, 20, 1)))
    intervals = np.array(
        [
            compute_wilson_interval(study.tolist())
            for study in rng.random((600, 20, 5)) < probabilities
        ]
    )
    assert (
        0.93
        < np.mean(
            (intervals[:, 1] < probabilities.mean()) & (probabilities.mean() < intervals[:, 2])
        )
        < 0.99
    )


def test_preferences_overall_by_reader_and_by_opponent(study_path, simulate_reader):
    study = Study(study_path)
    Sitting(study, "Yet to start")
    with pytest.raises(InputError, match="No reader has answered"):
        summarise(merge(answers_beside(study)))
    simulate_reader(study, "Ann", ["source", "delaunay", "nw-gauss"])
    simulate_reader(study, "Bo", ["delaunay"])
    rows = {
        (row.reader, row.method, row.against): row
        for row in summarise(merge(answers_beside(study)))
    }
    overall = {key[1]: row.preference for key, row in rows.items() if key[::2] == ("", ALL_OTHERS)}
    assert overall == {"source": 2 / 16, "delaunay": 12 / 16, "nw-gauss": 10 / 16}
    reader_row = rows["Bo", "source", ALL_OTHERS]
    assert (
        reader_row.preferred,
        reader_row.no_difference,
        reader_row.not_preferred,
        reader_row.frames,
    ) == (0, 4, 4, 4)
    assert rows["Ann", "nw-gauss", "delaunay"].preference == 1
    assert rows["", "nw-gauss", "delaunay"].preference == 0.5
    assert {reader for reader, _, _ in rows} == {"", "Ann", "Bo"}


def test_save_summary_escapes_formulas_and_preserves_unrelated_files(
    study_path, simulate_reader, tmp_path
):
    name = r"=SUM(1,2) $\bad$"
    logs = merge([simulate_reader(Study(study_path), name).path])
    table_path, plot_path, answers_path = save_summary(logs, tmp_path / "out.csv")
    with (
        table_path.open(encoding="utf-8-sig") as table_file,
        answers_path.open(encoding="utf-8-sig") as answers_file,
    ):
        rows, answers = list(csv.DictReader(table_file)), list(csv.DictReader(answers_file))
    assert {(row["scope"], row["reader"]) for row in rows} == {
        ("overall", ""),
        ("reader", f"'{name}"),
    }
    best_row = next(row for row in rows if row["method"] == "nw-gauss")
    assert (best_row["preference"], best_row["low"], best_row["high"]) == ("1.0", "0.5101", "1.0")
    assert [answer["reader"] for answer in answers] == [f"'{name}"] * 12
    assert (11, 111, 184) in {
        colour for _, colour in Image.open(plot_path).convert("RGB").getcolors(9999)
    }

    with pytest.raises(InputError, match="exists already"):
        save_summary(logs, table_path)
    save_summary(logs, table_path, overwrite=True)
    table_path.write_text("someone else's data")
    with pytest.raises(InputError, match=r"out\.png exists already"):
        save_summary(logs, table_path, overwrite=True)
