import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.evaluation.derived_maps import create_pattern_map
from napari_pcle_sr.evaluation.provenance import describe_settings

DIRT_MASK = np.hypot(*(np.indices((160, 160)) - 80)) < 6


@pytest.fixture
def dirty_probe(moving_probe):
    """Return the references, and the fields of a recording whose probe has dirt on it."""
    references = moving_probe.render_sequence((6, 9), 24, start=(120, 100))
    signals = moving_probe.acquire_signals(references * (1 - 0.6 * DIRT_MASK))
    return references, {"kind": "signals", "frames": signals, "layout": moving_probe.bundle}


@pytest.mark.parametrize(
    ("method", "remove_pattern", "expected"),
    [("live", True, 1), ("fusion", True, 1), ("live", False, 0.45), ("delaunay", True, 0.45)],
)
def test_only_our_methods_remove_dirt(method, remove_pattern, expected, dirty_probe):
    references, fields = dirty_probe
    image = sr.Result(sr.Recording(**fields, remove_pattern=remove_pattern), method)[12]
    assert (image / references[12])[DIRT_MASK].mean() == pytest.approx(expected, abs=0.15)


def test_pattern_is_shown_and_reported_and_is_no_disagreement(dirty_probe):
    comparison = sr.Comparison(recording := sr.Recording(**dirty_probe[1]), ["fusion"])
    frame = comparison.compare_frame(12, ["fusion"], hold_out=False)
    gains = create_pattern_map(comparison, "fusion").compute(frame)
    assert gains[DIRT_MASK].mean() < 0.55
    assert sr.disagreement(recording, frame.images["fusion"], 12)[DIRT_MASK].max() < 4
    settings = describe_settings(comparison, [12])
    assert settings["Fixed pattern"] == "removed by fusion"
    assert settings["Frames used by fusion, per pixel"].endswith("in frame 12")
