import shutil

import pytest

from napari_pcle_sr import InputError, PcleError
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.study import ReaderChoice, Sitting, Study, answers_beside, make_study, merge


@pytest.fixture
def study(study_path):
    return Study(study_path)


def test_each_answer_is_flushed_to_disk(study):
    sitting = Sitting(study, "Ann")
    for count, choice in enumerate(ReaderChoice, 1):
        trial = sitting.trial
        sitting.answer(choice, 2.5)
        answers = merge([sitting.path])[0].answers
        assert len(answers) == count
        assert (answers[-1].trial, answers[-1].choice, answers[-1].seconds) == (trial, choice, 2.5)


def test_truncated_last_line_loses_no_saved_answer(study, simulate_reader):
    path, trials = simulate_reader(study, "Ann", max_answers=3).path, study.plan.order_trials("Ann")
    complete_content = path.read_bytes()
    last_line_offset = complete_content.rindex(b"\n", 0, -1) + 1
    truncations = {
        complete_content[:end]: 2
        for end in range(last_line_offset - 1, len(complete_content) - 1, 9)
    }
    for content, expected_count in (
        truncations | {complete_content[:-1]: 3, complete_content[:last_line_offset] + bytes(40): 2}
    ).items():
        path.write_bytes(content)
        sitting = Sitting(study, "Ann")
        assert sitting.trial == trials[expected_count]
        sitting.answer("left")
        assert [answer.trial for answer in merge([path])[0].answers] == trials[: expected_count + 1]


def test_sitting_resumes_after_renaming_and_reencoding(study, simulate_reader):
    path = simulate_reader(study, "Zoë Ray", max_answers=5).path
    content = b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
    path.rename(path.with_name("mine (1).pcleanswers")).write_bytes(content)
    renamed_study = Study(study.path.rename(study.path.with_name("renamed.pclestudy")))
    assert Sitting(renamed_study, " zoe\N{COMBINING DIAERESIS}  ray ").answered_count == 5
    assert len(answers_beside(renamed_study)) == 1


def test_undo_withdraws_last_answer(study, simulate_reader):
    sitting, trials = simulate_reader(study, "Ann", max_answers=2), study.plan.order_trials("Ann")
    sitting.undo_answer()
    assert sitting.trial == Sitting(study, "Ann").trial == trials[1]
    sitting.answer(ReaderChoice.NO_DIFFERENCE)
    assert [
        answer.choice is ReaderChoice.NO_DIFFERENCE for answer in merge([sitting.path])[0].answers
    ] == [0, 1]


def test_failed_write_keeps_current_trial(study):
    sitting = Sitting(study, "Ann")
    first_trial = sitting.trial
    sitting.path.unlink()
    with pytest.raises(PcleError, match="was not saved"):
        sitting.answer("left")
    assert sitting.trial == first_trial


@pytest.mark.parametrize("spelling", ["Dr. A", "dr a", "Dr.A.", "DR  A"])
def test_punctuation_does_not_make_a_second_reader(study, simulate_reader, spelling):
    first = simulate_reader(study, "Dr A", max_answers=3)
    resumed = Sitting(study, spelling)
    assert (resumed.path, resumed.answered_count, resumed.trial) == (first.path, 3, first.trial)


def test_reader_names_map_to_distinct_files_in_study_directory(study):
    paths = {Sitting(study, name).path for name in ("R 1.1", "R 11", "../A/B", "王" * 60, "?")}
    assert len(paths) == 5
    assert {path.parent for path in paths} == {study.path.parent}
    for name in (" ", "a" * 61, "a\x1b[2J"):
        with pytest.raises(InputError, match="name or initials"):
            Sitting(study, name)


def test_merge_discards_earlier_copies(study, simulate_reader, tmp_path):
    earlier_copy = shutil.copy(
        simulate_reader(study, "Bo", max_answers=4).path, tmp_path / "copy.pcleanswers"
    )
    logs = merge(
        [
            earlier_copy,
            simulate_reader(study, "Bo").path,
            simulate_reader(study, "Ann", max_answers=7).path,
            earlier_copy,
        ]
    )
    assert [(log.header.reader, len(log.answers)) for log in logs] == [("Ann", 7), ("Bo", 12)]


def test_merge_rejects_diverging_logs_and_other_studies(
    study, simulate_reader, simulated_recording, tmp_path
):
    (other_directory := tmp_path / "other_directory").mkdir()
    local_log = simulate_reader(study, "Ann").path
    remote_log = simulate_reader(
        Study(shutil.copy(study.path, other_directory)), "Ann", ranking=["source"]
    ).path
    with pytest.raises(InputError, match="separate readings by Ann"):
        merge([local_log, remote_log])
    remote_log.write_text(remote_log.read_text().replace('"Ann"', '"Ann B"'))
    assert len(merge([local_log, remote_log])) == 2

    other_study = make_study(
        tmp_path / "b.pclestudy", [(Comparison(simulated_recording), [1])], ["source", "delaunay"]
    )
    with pytest.raises(InputError, match="different studies"):
        merge([local_log, simulate_reader(other_study, "Bo").path])
    assert answers_beside(study) == [local_log]


def test_damaged_or_newer_log_raises_and_is_not_modified(study, simulate_reader):
    path = simulate_reader(study, "Ann", max_answers=3).path
    text = path.read_text()
    for content, message in (
        (text.replace('"seconds"', "", 1), "Line 2 is damaged"),
        (text.replace('"version": 2', '"version": 3'), "newer version"),
        ("", "is empty"),
    ):
        path.write_text(content)
        with pytest.raises(InputError, match=f"{path.name}.*{message}"):
            Sitting(study, "Ann")
        assert path.read_text() == content
