from dataclasses import replace

import numpy as np

from napari_pcle_sr import Options, pictures
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.pictures import (
    render_panes,
    side_by_side,
    side_by_side_clip,
)


def test_full_frame_mask_does_not_disable_redaction(labelled_clip):
    comparison = Comparison(replace(labelled_clip, mask=np.ones((96, 96), bool)), ["bicubic"])
    redacted = comparison.redact()
    for pane in render_panes(redacted, redacted[0].images).values():
        assert pane.any()
        assert not pane[:30, :90].any()


def test_scale_bar_length_matches_label(labelled_clip):
    """960 µm across 384 px: 100 µm are 40 px."""
    comparison = Comparison(replace(labelled_clip, pixel_size=10), ["bicubic"], Options(scale=2))
    assert pictures.compute_scale_bar(comparison).length_um == 100
    assert (side_by_side(comparison)[-15, -100:, 0] == 255).sum() == 40


def test_video_is_downscaled_to_maximum_size(simulated_recording, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_VIDEO_SIZE_PX", (400, 300))
    clip = side_by_side_clip(Comparison(simulated_recording, ["delaunay"]))
    assert clip.shape[2] == clip[3].shape[1] == 400


def test_montage_scores_and_outlines_region(simulated_recording):
    comparison, region = Comparison(simulated_recording, ["delaunay"]), (20, 20, 40, 50)
    montage = side_by_side(comparison, 0, region=region)
    assert (montage == (255, 255, 0)).all(2).any()
    precomputed_montage = side_by_side(
        comparison, comparison.compare_frame(0, ["delaunay"], region)
    )
    np.testing.assert_array_equal(montage[:20], precomputed_montage[:20])
    assert (montage[:20] != side_by_side(comparison, 0)[:20]).any()
