import json
from collections import Counter
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pytest

from napari_pcle_sr import InputError
from napari_pcle_sr.core.errors import CancelledError
from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.data.selection import format_frames, parse_frames, select_frames_evenly
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.pictures import render_panes
from napari_pcle_sr.study import Study, make_study


@pytest.mark.parametrize("text", ["3, 10-12", " 12 – 10;3 ", "3 10 11,12,11,"])  # noqa: RUF001
def test_parse_frames_accepts_common_separators(text):
    assert parse_frames(text, 13) == [3, 10, 11, 12]
    assert format_frames([12, 3, 10, 11]) == "3, 10-12"


@pytest.mark.parametrize("text", ["", "13", "-1", "1.5", "one", "0-999999999", "1-2-3"])
def test_parse_frames_rejects_invalid_text(text):
    with pytest.raises(InputError, match="frame"):
        parse_frames(text, 13)


def test_select_frames_evenly():
    assert (
        select_frames_evenly(100, 2),
        select_frames_evenly(3, 10),
        select_frames_evenly(1, 1),
    ) == ([25, 75], [0, 1, 2], [0])


def test_trial_order_is_determined_by_seed_and_reader(study_path):
    plan = Study(study_path).plan
    trials = plan.order_trials("Ann")
    assert len({trial.pair_key for trial in trials}) == len(trials) == 12
    assert set(Counter(trial[2:] for trial in trials).values()) == {2}
    assert trials == Study(study_path).plan.order_trials("ANN")
    for other_trials in (
        plan.order_trials("Bo"),
        plan.model_copy(update={"seed": 1}).order_trials("Ann"),
    ):
        assert [trial.pair_key for trial in other_trials] != [trial.pair_key for trial in trials]
        assert set(other_trials) != set(trials)


def test_trial_images_match_their_methods(study_path, simulated_recording):
    study, comparison = Study(study_path), Comparison(simulated_recording, ["delaunay", "nw-gauss"])
    for trial in study.plan.order_trials("Ann")[:4]:
        expected = render_panes(comparison.redact(), comparison[trial.frame].images)
        np.testing.assert_array_equal(
            study.pictures(trial), [expected[trial.left], expected[trial.right]]
        )


def test_study_omits_file_names_burnt_in_text_and_repeated_frames(labelled_clip, tmp_path):
    recordings = [(Comparison(labelled_clip), range(4)), (Comparison(labelled_clip), [1])]
    study = make_study(tmp_path / "a.pclestudy", recordings, ["source", "bicubic"])
    assert [recording.frames for recording in study.plan.recordings] == [[0, 2, 3], [1]]
    assert b"Jane" not in study.path.read_bytes()
    for image in study.pictures(study.plan.order_trials("Ann")[0]):
        tenth = len(image) // 10
        assert image[5 * tenth].any()
        assert not image[:tenth, : 2 * tenth].any()


@pytest.mark.parametrize(
    ("frames", "methods", "message"),
    [
        ([0], ["delaunay", "delaunay"], "two methods"),
        ([0], ["source", "bicubic"], "no method 'bicubic'"),
        ([0], ["source", "reference"], "no reference"),
        ([6], ["source", "delaunay"], "no frame 6"),
    ],
)
def test_make_study_rejects_invalid_arguments(
    simulated_recording, tmp_path, frames, methods, message
):
    comparison = Comparison(replace(simulated_recording, reference=None))
    with pytest.raises(InputError, match=message):
        make_study(tmp_path / "a.pclestudy", [(comparison, frames)], methods)
    assert not list(tmp_path.iterdir())


def test_make_study_enforces_pair_limit(simulated_recording, tmp_path):
    recordings = [(Comparison(simulated_recording), range(6))] * 2000
    with pytest.raises(InputError, match="12,000 questions"):
        make_study(tmp_path / "a.pclestudy", recordings, ["source", "delaunay"])


def test_study_is_replaced_atomically_and_only_with_overwrite(
    simulated_recording, study_path, study_bytes
):
    old_study = Study(study_path)
    arguments = [(Comparison(simulated_recording), [0, 1])], ["source", "delaunay"]
    with pytest.raises(InputError, match="exists already"):
        make_study(study_path, *arguments)

    def cancel_after_first_frame(stage, completed_count, total):
        if completed_count:
            raise CancelledError

    with pytest.raises(CancelledError), observe_progress(cancel_after_first_frame):
        make_study(study_path, *arguments, overwrite=True)
    assert [path.read_bytes() for path in study_path.parent.iterdir()] == [study_bytes]

    make_study(study_path, *arguments, overwrite=True)
    with pytest.raises(InputError, match="replaced by another study"):
        old_study.pictures(old_study.plan.order_trials("Ann")[0])


def test_damaged_or_newer_study_raises_with_file_name(study_path, study_bytes):
    with ZipFile(study_path) as zip_file:
        plan = json.loads(zip_file.read("plan.json"))
    with ZipFile(study_path, "w") as zip_file:
        zip_file.writestr("plan.json", json.dumps(plan | {"version": 3}))
    with pytest.raises(InputError, match=r"study\.pclestudy.*newer version"):
        Study(study_path)
    study_path.write_bytes(study_bytes[:5000])
    with pytest.raises(InputError, match=r"study\.pclestudy is damaged"):
        Study(study_path)
