"""The study page, in a real browser."""

import csv
import re
from base64 import b64decode
from collections import Counter
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from napari_pcle_sr import Comparison, InputError, save_recording
from napari_pcle_sr.cli import app
from napari_pcle_sr.study import (
    Sitting,
    Study,
    compute_agreement,
    make_study,
    merge,
    save_summary,
    summarise,
    summarise_diagnoses,
)

LABELS = ["source", "delaunay", "nw-gauss"]
MARKUP = "=1+1</script><img src=x onerror=alert(1)>"


@pytest.fixture
def page(chromium):
    """An offline browser tab. Fails on any script error, console message or dialog."""
    page, events = chromium.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda value: events.append(value))
    yield page
    page.close()
    assert not events


@pytest.fixture
def pair_study(simulated_recording, tmp_path):
    selections = [(Comparison(simulated_recording), [0, 3])]
    return make_study(tmp_path / "study.html", selections, LABELS, question=MARKUP)


@pytest.fixture
def diagnostic_study(simulated_recording, tmp_path):
    selections = [(Comparison(simulated_recording), [index]) for index in (0, 2, 4)]
    options = {"diagnoses": ["normal", MARKUP], "truths": ["normal", MARKUP, None]}
    return make_study(tmp_path / "study.html", selections, LABELS[1:], clip_length=2, **options)


def sign_in(page, study, reader):
    page.goto(study.path.with_suffix(".html").as_uri())
    if page.is_visible("#sign-out"):
        page.click("#sign-out")
    page.type("#reader", reader)
    page.keyboard.press("Enter")


def download_answers(page, directory):
    with page.expect_download() as pending:
        page.click("#save")
    pending.value.save_as(path := directory / pending.value.suggested_filename)
    return path


def identify_images(page, study):
    """Return (recording, frame, label, position) of each image on screen, by its pixels."""
    known = {
        image.tobytes(): (*case, label, position)
        for case in study.plan.cases
        for label in study.plan.methods
        for position, image in enumerate(study.read_clip(*case, label))
    }
    uris = page.eval_on_selector_all("#images img", "images => images.map(image => image.src)")
    images = (Image.open(BytesIO(b64decode(uri.split(",")[1]))).convert("RGB") for uri in uris)
    return [known[np.asarray(image).tobytes()] for image in images]


def prefer_later_label(page, study):
    left, right = (LABELS.index(image[2]) for image in identify_images(page, study))
    page.keyboard.press("ArrowLeft" if left > right else "ArrowRight")


def test_page_names_no_method_and_no_true_diagnosis(diagnostic_study):
    text = diagnostic_study.path.with_suffix(".html").read_text("utf-8")
    text = re.sub(r"base64,[\w+/=]+", "", text).lower()
    for word in ("delaunay", "gauss", "live", "fusion", "source", "reference", "truth"):
        assert word not in text


def test_answers_survive_a_reload_and_are_summarised(page, pair_study, tmp_path):
    sign_in(page, pair_study, "Dr A")
    assert page.inner_text("#question") == MARKUP
    for _ in range(2):
        prefer_later_label(page, pair_study)
    third_pair = identify_images(page, pair_study)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Backspace")
    page.reload()
    assert page.inner_text("#progress").startswith("3 of 6")
    sign_in(page, pair_study, "dr. a")
    assert identify_images(page, pair_study) == third_pair
    for _ in range(4):
        prefer_later_label(page, pair_study)
    page.keyboard.press("ArrowLeft")  # nothing is left to answer
    assert page.is_visible("#finished")

    answers_path = download_answers(page, tmp_path / "downloads")  # with no study file beside it
    assert "gauss" not in answers_path.read_text()
    (log,) = merge([answers_path])
    assert (log.header.reader, len(log.answers), len(log.records)) == ("Dr A", 6, 8)
    assert set(Counter((answer.left, answer.right) for answer in log.answers).values()) == {1}
    preferences = {row.method: row.preference for row in summarise([log])[:3]}
    assert preferences == {"source": 0, "delaunay": 0.5, "nw-gauss": 1}
    assert (
        "nw-gauss  100%"
        in CliRunner().invoke(app, ["study", "summarise", str(answers_path)]).output
    )


def test_napari_does_not_fork_a_reading_from_the_page(page, pair_study, tmp_path):
    sign_in(page, pair_study, "Ann")
    download_answers(page, tmp_path)
    with pytest.raises(InputError, match="HTML page"):
        Sitting(pair_study, "Ann")


def test_refused_storage_is_shown_and_loses_no_answer(page, pair_study, tmp_path):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    sign_in(page, pair_study, "Ann")
    page.click("button[value=left]")
    assert page.is_visible("#warning")
    assert len(merge([download_answers(page, tmp_path)])[0].answers) == 1


def test_diagnoses_give_accuracy_and_agreement(page, diagnostic_study, tmp_path):
    paths = []
    for reader in ("Ann", "=Bo"):
        sign_in(page, diagnostic_study, reader)
        page.click("#next")  # refused: nothing is chosen
        recordings = []
        for _ in range(6):
            ((number, _, label, _),) = identify_images(page, diagnostic_study)
            recordings.append(number)
            is_correct = label == "nw-gauss"
            page.get_by_label(MARKUP if (number == 2) == is_correct else "normal").check()
            page.get_by_label("5" if is_correct else "2", exact=True).check()
            page.keyboard.press("Enter")
        assert sorted(recordings[:3]) == [1, 2, 3]  # no case returns before all were shown
        paths.append(download_answers(page, tmp_path / "received"))

    assert summarise_diagnoses(merge(paths))[0].accuracy is None  # the truth is in the study file
    logs = merge(paths, diagnostic_study)
    wrong, right = summarise_diagnoses(logs)[:2]
    assert (wrong.accuracy, wrong.mean_confidence, wrong.answers) == (0, 2, 6)
    assert (right.accuracy, right.mean_confidence, right.answers_with_truth) == (1, 5, 4)
    assert [row.kappa for row in compute_agreement(logs)] == [1, 1]
    _, _, answers_path, _ = save_summary(logs, tmp_path / "summary.csv")
    rows = list(csv.DictReader(answers_path.read_text("utf-8-sig").splitlines()))
    assert {row["diagnosis"] for row in rows} == {"normal", f"'{MARKUP}"}
    assert {row["reader"] for row in rows} == {"Ann", "'=Bo"}


def test_clips_play(page, diagnostic_study):
    sign_in(page, diagnostic_study, "Ann")
    first_uri = page.get_attribute("#images img", "src")
    page.wait_for_function(
        "uri => document.querySelector('#images img').src !== uri", arg=first_uri
    )
    assert identify_images(page, diagnostic_study)[0][3] in (0, 1)


def test_command_makes_a_diagnostic_page(simulated_recording, tmp_path):
    source = save_recording(simulated_recording, tmp_path / "run.pcle")
    arguments = ["study", "make", str(source), "-m", "delaunay", "--clip-length=3", "--truth=b"]
    arguments += ["--diagnosis=a", "--diagnosis=b", "-o"]
    assert "browser" in CliRunner().invoke(app, [*arguments, str(tmp_path / "a.pclestudy")]).output
    assert CliRunner().invoke(app, [*arguments, str(tmp_path / "a.html")]).exit_code == 0
    (recording,) = Study(tmp_path / "a.pclestudy").plan.recordings
    assert (recording.frames, recording.truth) == ([0, 1, 2, 3], "b")


def test_oversized_page_leaves_no_file(simulated_recording, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_pcle_sr.study.page.MAX_PAGE_BYTES", 1000)
    with pytest.raises(InputError, match=r"study\.html would exceed"):
        make_study(tmp_path / "study.html", [(Comparison(simulated_recording), [0])], LABELS)
    assert not list(tmp_path.iterdir())
