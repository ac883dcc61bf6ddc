import numpy as np
import pytest

import napari_pcle_sr as sr


@pytest.mark.parametrize("kind", ["signals", "pcle", "capsule"])
def test_strength_blends_from_the_source_to_the_result(kind, moving_probe):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 5), 2))
    frames = moving_probe.interpolate_frames(signals)[::2]
    if kind == "signals":
        recording = sr.Recording(kind, signals, layout=moving_probe.bundle)
        source = sr.Result(recording, "delaunay")[1]
    elif kind == "pcle":
        recording, source = sr.Recording(kind, frames), frames[1]
    else:
        recording = sr.Recording(kind, frames[:, 50:90, 50:90])
        source = sr.Result(recording, "bicubic")[1]
    none, quarter, full = (
        sr.Result(recording, options=sr.Options("cpu", strength=strength))[1]
        for strength in (0, 0.25, 1)
    )
    assert quarter.dtype == full.dtype
    assert not np.array_equal(full, source)
    np.testing.assert_array_equal(none, source)
    tolerance = 0.5 if kind == "capsule" else 1e-4
    np.testing.assert_allclose(quarter, 0.75 * source + 0.25 * full, atol=tolerance)


def test_scores_follow_the_strength(moving_probe):
    references = moving_probe.render_sequence((0, 0), 1)
    signals = moving_probe.acquire_signals(references)
    recording = sr.Recording("signals", signals, layout=moving_probe.bundle, reference=references)
    baseline, result = sr.Comparison(recording, options=sr.Options(strength=0))[0].score_rows
    assert result["method"] == "live"
    assert result["PSNR"] == pytest.approx(baseline["PSNR"])


@pytest.mark.parametrize("strength", [-0.1, 1.5, np.nan])
def test_invalid_strength_is_rejected(strength):
    with pytest.raises(sr.InputError, match="strength"):
        sr.Options(strength=strength)
