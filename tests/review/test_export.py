import numpy as np
import pytest
from PIL import Image

import napari_pcle_sr as sr
from napari_pcle_sr import Drawing, Finding, Review, ReviewExporter
from napari_pcle_sr.review.display import lift_shadows


@pytest.fixture
def review(clip_directory):
    return Review(clip_directory / "clip1.mp4")


def test_enhanced_video_holds_its_range_and_is_marked_and_redacted(review, tmp_path):
    review.set_boxes([(50, 50, 70, 70)])
    path = ReviewExporter(review, "live").save_video(tmp_path / "a.mp4", range(4, 7))
    video, source = sr.open_video(path), sr.open_video(review.files[0])
    assert np.allclose(video.times, np.arange(3) / 24)
    errors = [np.abs(video[0][75:100, 40:90] - 1.0 * source[i][75:100, 40:90]) for i in range(12)]
    assert np.argmin(np.mean(errors, (1, 2))) == 4
    assert video[0][:10, :30].max() > 128  # the mark
    assert video[0][2:6, 112:].max() < 30
    assert video[0][53:67, 53:67].max() < 30


def test_side_by_side_video_holds_its_range(review, tmp_path):
    exporter = ReviewExporter(review, "live")
    video = sr.open_video(exporter.save_video(tmp_path / "a.mp4", range(2), side_by_side=True))
    assert len(video) == 2
    assert video.shape[2] > 1.7 * video.shape[1]


@pytest.mark.parametrize(("last_frame", "pane_count"), [(None, 2), (11, 1)])
def test_image_shows_the_drawing_on_each_pane(review, tmp_path, last_frame, pane_count):
    arrow = Drawing(shape="arrow", start=(30, 64), end=(100, 64))
    finding = Finding(frame=0, drawings=[arrow], mosaic_last_frame=last_frame)
    path = ReviewExporter(review, "live").save_image(tmp_path / "a.png", finding)
    image = np.asarray(Image.open(path)).astype(int)
    is_yellow = (image[..., 0] - image[..., 2] > 200)[len(image) // 2]
    assert np.count_nonzero(np.diff(is_yellow)) == 2 * pane_count


def test_baseline_is_refused_as_the_enhanced_method(clip_directory, tmp_path):
    path = sr.save(sr.open_video(clip_directory / "clip1.mp4")[0], tmp_path / "a.png")
    (review := Review(path)).set_kind(sr.Kind.CAPSULE)
    with pytest.raises(sr.InputError, match="original"):
        ReviewExporter(review, "bicubic")


def test_lifting_shadows_keeps_black_white_and_order():
    lifted = lift_shadows(np.arange(256, dtype=np.uint8)[None], 0.5)[0].astype(int)
    assert lifted[[0, 64, 255]].tolist() == [0, 128, 255]
    assert (np.diff(lifted) >= 0).all()
