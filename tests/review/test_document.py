import json
import shutil

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr import Drawing, Finding, Review
from napari_pcle_sr.findings import format_time
from napari_pcle_sr.review.document import ReviewSaveError

LINE = Drawing(shape="line", start=(10, 10), end=(40, 50))
FINDING = Finding(frame=3, note="Crypt \N{CJK UNIFIED IDEOGRAPH-817A}", drawings=[LINE])


def test_every_change_is_saved_at_once(clip_directory):
    review = Review(clip_directory / "clip1.mp4")
    assert not review.path.exists()
    for change in (
        lambda: review.set_finding(FINDING),
        lambda: review.calibrate_scale(LINE, 20),
        lambda: review.set_position(7),
        lambda: review.set_boxes([(1, 2, 30, 40)]),
        review.set_read,
        review.undo_change,
    ):
        previous_state = review.state
        change()
        assert previous_state != review.state == Review(clip_directory / "clip1.mp4").state
    assert review.path.parent == clip_directory


def test_version_1_file_opens(tmp_path, clip_directory):
    """The name and the fingerprint are part of the format."""
    (path := tmp_path / "a.bin").write_bytes(bytes(range(251)) * 80_000)
    fingerprint = "22921af06c6f7167ca020a96a8aabb8fa9f86c84b78bbc63e56deaffd0e0f383"
    content = {
        "version": 1,
        "fingerprint": fingerprint,
        "position": 5,
        "is_read": True,
        "kind": "pcle",
        "pixel_size": 0.5,
        "boxes": [[0, 0, 4, 4]],
        "findings": [
            {
                "frame": 2,
                "note": "a",
                "drawings": [{"shape": "line", "start": [0, 0], "end": [3, 4]}],
                "mosaic_last_frame": 9,
            }
        ],
    }
    (tmp_path / f"a.bin.{fingerprint[:12]}.pclereview").write_text(json.dumps(content))
    assert Review(path).state.model_dump(mode="json") == content


def test_lengths_are_in_pixels_until_calibrated(clip_directory):
    review = Review(clip_directory / "clip1.mp4")
    assert FINDING.format_measurements(review.state.pixel_size) == ["50.0 px"]
    review.calibrate_scale(Drawing(shape="line", start=(5, 0), end=(5, 8)), 20)
    assert FINDING.format_measurements(review.state.pixel_size) == ["125 µm"]
    with pytest.raises(sr.InputError, match="length_um"):
        review.calibrate_scale(LINE, 0)
    with pytest.raises(sr.InputError, match="pixel_size"):
        review.set_pixel_size(float("inf"))


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0.04, "0:00.0"), (59.97, "1:00.0"), (25_000.25, "6:56:40.2")]
)
def test_format_time(seconds, expected):
    assert format_time(seconds) == expected


def test_undo_reverts_changes_in_reverse_order(clip_directory):
    review = Review(clip_directory / "clip1.mp4")
    review.set_finding(FINDING)
    review.set_finding(Finding(frame=3, note="a"))
    review.set_finding(Finding(frame=3, note="ab"), merge_undo=True)
    review.remove_finding(FINDING)
    for expected in ((Finding(frame=3, note="ab"),), (FINDING,), ()):
        review.undo_change()
        assert review.findings == expected
    assert not review.can_undo


def test_findings_follow_the_content(clip_directory):
    path, renamed_path = clip_directory / "clip1.mp4", clip_directory / "renamed.mp4"
    Review(path).set_finding(FINDING)
    shutil.copy(path, renamed_path)
    assert not Review(renamed_path).findings
    shutil.copy(clip_directory / "clip2.mp4", path)
    assert not Review(path).findings
    Review(path).set_finding(Finding(frame=1))
    shutil.copy(renamed_path, path)
    assert Review(path).findings == (FINDING,)
    path.unlink()
    assert Review(renamed_path).findings == (FINDING,)


def test_frame_directory_has_one_review_until_its_frames_change(clip_directory, tmp_path):
    frames = np.random.default_rng(0).integers(0, 255, (3, 16, 16), np.uint8)
    directory = sr.save(frames, tmp_path / "study.png")
    Review(directory).set_finding(Finding(frame=2))
    assert Review(sorted(directory.glob("*.png"))).findings == (Finding(frame=2),)
    assert len(sr.open_recording(directory)) == 3
    sr.save(frames[0], sorted(directory.glob("*.png"))[1], overwrite=True)
    assert not Review(directory).findings


def test_two_windows_keep_each_others_findings(clip_directory):
    first, second = (Review(clip_directory / "clip1.mp4") for _ in range(2))
    first.set_finding(FINDING)
    second.set_finding(Finding(frame=1))
    first.set_position(4)
    assert Review(clip_directory / "clip1.mp4").findings == (Finding(frame=1), FINDING)


def test_interrupted_write_keeps_the_previous_file(clip_directory, monkeypatch):
    review = Review(clip_directory / "clip1.mp4")
    review.set_finding(FINDING)

    def write_half(path, text):
        path.write_bytes(text[:20].encode())
        raise KeyboardInterrupt

    monkeypatch.setattr(type(review.path), "write_text", write_half)
    with pytest.raises(KeyboardInterrupt):
        review.set_position(2)
    assert Review(clip_directory / "clip1.mp4").findings == (FINDING,)


def test_damaged_file_is_kept_and_newer_file_is_refused(clip_directory):
    (review := Review(clip_directory / "clip1.mp4")).set_finding(FINDING)
    review.path.write_text(damaged_text := review.path.read_text()[:-9])
    reopened = Review(clip_directory / "clip1.mp4")
    assert "is damaged" in reopened.note
    assert review.path.with_suffix(".damaged").read_text() == damaged_text
    review.path.write_text('{"version": 2}')
    with pytest.raises(sr.InputError, match="version 2"):
        Review(clip_directory / "clip1.mp4")
    with pytest.raises(ReviewSaveError, match="version 2"):
        reopened.set_position(1)
    assert review.path.read_text() == '{"version": 2}'


def test_read_only_directory_is_replaced_by_a_chosen_one(read_only_directory, tmp_path):
    review = Review(read_only_directory / "clip1.mp4")
    with pytest.raises(ReviewSaveError, match="Permission denied"):
        review.set_finding(FINDING)
    assert review.has_unsaved_edits
    review.set_directory(tmp_path / "findings")
    assert not review.has_unsaved_edits
    assert Review(read_only_directory / "clip1.mp4").findings == (FINDING,)
    assert Review(read_only_directory / "clip2.mp4").path.parent == tmp_path / "findings"
    Review(read_only_directory / "clip2.mp4").set_directory(tmp_path / "other")
    assert Review(read_only_directory / "clip1.mp4").findings == (FINDING,)


def test_worklist_lists_a_tree_with_its_status(clip_directory):
    sr.save(np.zeros((3, 16, 16), np.uint8), clip_directory / "ward" / "capsule.png")
    shutil.copy(clip_directory / "clip1.mp4", clip_directory / "clip10.mp4")
    (clip_directory / "log.csv").write_text("name,date\nDoe,2020\n")
    (review := Review(clip_directory / "clip2.mp4")).set_finding(FINDING)
    review.set_read()
    entries = sr.load_worklist(clip_directory)
    assert [(e.name.replace("\\", "/"), e.is_read, e.finding_count) for e in entries] == [
        ("clip1.mp4", False, 0),
        ("clip2.mp4", True, 1),
        ("clip10.mp4", False, 0),
        ("ward/capsule (3 images)", False, 0),
    ]
    (empty_directory := clip_directory / "empty").mkdir()
    with pytest.raises(sr.InputError, match="no recording in empty"):
        sr.load_worklist(empty_directory)


def test_selected_clip_is_listed_whatever_its_name(clip_directory):
    flat_path = shutil.copy(clip_directory / "clip2.mp4", clip_directory / "clip1_flat.mp4")
    entries = sr.load_worklist(flat_path, clip_directory / "clip1.mp4")
    assert [entry.name for entry in entries] == ["clip1.mp4", "clip1_flat.mp4"]
