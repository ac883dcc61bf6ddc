import numpy as np
import pytest
from skimage import data

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.imaging.pitch import estimate_pitch
from napari_pcle_sr.simulation.codecs import round_trip_video


def create_disc(diameter):
    return np.hypot(*(np.indices((diameter, diameter)) - (diameter - 1) / 2)) < diameter / 2


@pytest.mark.parametrize("fibre_count", [3000, 7000, 12_000])
def test_pitch_is_measured_from_the_spectrum(fibre_count):
    bundle = sr.generate_layout(fibre_count, 256)
    signals = bundle.sampling(np.float32(samples.tissue()[:256, :256]).reshape(1, -1))
    signals += np.random.default_rng(0).normal(0, 0.04, signals.shape)
    estimate = estimate_pitch(sr.reconstruct(signals, bundle, "delaunay"), bundle.field)
    assert estimate == (pytest.approx(bundle.pitch, rel=0.1), "as measured")


@pytest.mark.parametrize(
    ("fov_mask", "expected"),
    [
        (create_disc(364), 2),
        (create_disc(728), 4),
        (create_disc(200), 2.9),
        (np.ones((364, 364), bool), 2.9),
        (np.ones((3, 5), bool), 2.9),
    ],
)
def test_spectrum_without_a_knee_falls_back_to_the_field_of_view(fov_mask, expected):
    frames = np.random.default_rng(0).random((2, *fov_mask.shape))
    estimate = estimate_pitch(frames, fov_mask)
    assert estimate.pixels == pytest.approx(expected)
    assert estimate.origin != "as measured"


def test_second_knee_of_a_noiseless_clinical_probe_is_not_its_pitch():
    bundle = sr.generate_layout(28_000, 512, 0)
    image = data.immunohistochemistry().repeat(2, 0).repeat(2, 1)
    recording = sr.simulate(image, bundle, motion="path", frames=4, gain=0, noise=0, seed=0)
    images = np.stack(list(sr.Result(recording, "delaunay")))
    frames = round_trip_video(np.rint(255 * images).clip(0, 255).astype(np.uint8), "mpeg1video", 3)
    assert estimate_pitch(frames, bundle.field).pixels == pytest.approx(bundle.pitch, rel=0.1)


def test_fine_pitch_is_reconstructed_better_at_the_measured_pitch():
    bundle, reference = sr.generate_layout(10_000, 200), samples.tissue()[:400:2, :400:2]
    signals = bundle.sampling(np.float32(reference).reshape(1, -1))[0]
    signals += np.random.default_rng(0).normal(0, 0.05, signals.shape)
    frame, inner_mask = sr.reconstruct(signals, bundle, "delaunay"), np.pad(create_disc(180), 10)
    measured, overridden = (
        sr.psnr(sr.enhance(frame, mask=bundle.field, pitch=pitch), reference, 1, inner_mask)
        for pitch in (None, 2.9)
    )
    assert measured > overridden + 0.2


def test_invalid_pitch_is_rejected():
    with pytest.raises(sr.InputError, match="pitch must be from 1 to 30"):
        sr.enhance(np.ones((16, 16)), pitch=0)
