import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr.simulation.fibre import render_camera_frame

BUNDLE = sr.generate_layout(500, 64)
SIGNALS = np.ones(len(BUNDLE), np.float32)


def create_recording(kind):
    if kind == "signals":
        return sr.Recording(kind, SIGNALS[None], layout=BUNDLE)
    if kind == "raw":
        frame = render_camera_frame(SIGNALS, BUNDLE)
        return sr.Recording(kind, frame[None], calibration=sr.calibrate(frame, size=64))
    return sr.Recording(kind, np.ones((1, 24, 32), np.float32), mask=np.ones((24, 32), bool))


@pytest.mark.parametrize("kind", [kind.value for kind in sr.Kind])
def test_the_forward_model_maps_a_constant_result_to_a_constant_frame(kind):
    recording = create_recording(kind)
    assert recording.kind is sr.Kind(kind)
    shape, dtype = recording.modality.get_result_shape_and_dtype(recording, 2)
    frame = recording.modality.create_forward_model(recording, 2).apply(np.ones(shape[1:], dtype))
    assert frame.shape == recording.signals.shape[1:]
    np.testing.assert_allclose(frame, 1, atol=1e-5)


@pytest.mark.parametrize(
    ("option", "expected_kinds"),
    [
        ("flat", {"raw"}),
        ("noise", {"signals", "raw"}),
        ("mask", {"pcle", "capsule"}),
        ("scale", {"capsule"}),
        ("pixel_size", set(sr.Kind)),
    ],
)
def test_an_option_applies_to_its_modalities(option, expected_kinds):
    assert {kind for kind in sr.Kind if kind.modality.applies_option(option)} == expected_kinds


def test_an_unknown_kind_is_rejected_with_the_choices():
    with pytest.raises(sr.InputError, match="signals, raw, pcle, capsule, got 'oct'"):
        create_recording("oct")
