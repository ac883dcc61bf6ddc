from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.quality.fibre_measurements import FibreMeasurements
from napari_pcle_sr.simulation.fibre import render_camera_frame

BUNDLE = generate_layout(1750, 128)
TISSUE = samples.tissue()[100:260, 100:260]
METHOD_NAMES = [method.name for method in list_methods(sr.Kind.SIGNALS)]


def simulate_probe(gain=0.05, noise=0.03, frames=1, scene=TISSUE):
    return sr.simulate(scene, BUNDLE, motion="path", frames=frames, gain=gain, noise=noise)


def create_hold_out(signals, method="delaunay", **overrides):
    recording = sr.Recording(sr.Kind.SIGNALS, np.asarray(signals), layout=BUNDLE, **overrides)
    return sr.HoldOut(sr.Result(recording, method))


@pytest.fixture(scope="module")
def signals():
    return simulate_probe().signals[0]


def test_held_out_fibres_are_not_adjacent_and_preserve_the_fov(signals):
    left_out = create_hold_out([signals]).left_out
    assert 0.06 < left_out.mean() < 0.11
    assert left_out[BUNDLE.triangles].sum(1).max() == 1
    assert np.array_equal(BUNDLE.select_fibres(~left_out).field, BUNDLE.field)


def test_prediction_error_equals_that_of_interpolating_the_other_fibres(signals):
    hold_out = create_hold_out([signals])
    held_out = hold_out.left_out
    interpolator = LinearNDInterpolator(
        BUNDLE.positions[~held_out], signals[~held_out], fill_value=0
    )
    predicted = BUNDLE.sampling(interpolator(*np.indices(BUNDLE.shape)).reshape(1, -1))[0]
    expected = np.sqrt(np.mean((predicted - signals)[held_out] ** 2))
    assert hold_out.prediction_error() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_no_method_sees_the_held_out_fibres_in_any_frame(method):
    constant = np.full((3, len(BUNDLE)), 0.5)
    constant[:, create_hold_out(constant).left_out] += 0.25
    assert create_hold_out(constant, method).prediction_error(1) == pytest.approx(0.25, abs=1e-3)


@pytest.mark.parametrize(("gain", "noise"), [(0, 0), (0.05, 0.03), (0.1, 0.08)])
def test_methods_rank_as_by_psnr(gain, noise):
    recording, psnr, score = simulate_probe(gain, noise, frames=5), {}, {}
    for method in ("delaunay", "nw-gauss", "live", sr.Result(recording).method.name):
        result = sr.Result(recording, method)
        psnr[method] = sr.psnr(result[2], recording.reference[2], mask=recording.field)
        score[method] = sr.HoldOut(result).score(2)
    pairs = [(a, b) for a, b in permutations(psnr, 2) if psnr[a] - psnr[b] >= 0.3]
    assert len(pairs) >= 2
    assert [(a, b) for a, b in pairs if score[a] >= score[b]] == []


def test_fitting_noise_does_not_improve_the_score():
    """On pure noise Delaunay fits the data more closely than a Gaussian does, and is worse."""
    noise = np.random.default_rng(0).normal(1, 0.1, (1, len(BUNDLE)))
    assert (
        0.1
        < create_hold_out(noise, "nw-gauss").score()
        < create_hold_out(noise, "delaunay").score()
        < 0.125
    )


@pytest.mark.parametrize("noise", [0.05, 0.1])
def test_the_noise_estimate_excludes_tissue(noise):
    measurements = FibreMeasurements(simulate_probe(0, noise).signals[0], BUNDLE)
    assert np.sqrt(measurements.estimate_noise_variance(measurements.usable_mask)) == pytest.approx(
        noise, rel=0.15
    )


def test_the_noise_override_is_used(signals):
    assert create_hold_out([signals], noise=0.2).score() > 2 * create_hold_out([signals]).score()


@pytest.mark.parametrize("unit", [1e-9, 4095])
def test_score_is_in_the_units_of_the_signals(signals, unit):
    assert create_hold_out([signals * unit]).score() == pytest.approx(
        unit * create_hold_out([signals]).score(), 1e-3
    )


@pytest.mark.parametrize("level", [0, 7])
def test_a_constant_frame_has_no_error(level):
    assert create_hold_out(np.full((1, len(BUNDLE)), level, np.uint8)).score() == pytest.approx(
        0, abs=1e-4
    )


@pytest.mark.parametrize("channel_count", [2, 3, 4, 5])
def test_every_channel_is_scored(signals, channel_count):
    channels = np.zeros((len(signals), channel_count), signals.dtype)
    channels[:, -1] = signals
    assert create_hold_out([channels]).score() == pytest.approx(
        create_hold_out([signals]).score() / channel_count**0.5, rel=1e-4
    )


def test_missing_fibres_are_not_scored(signals):
    incomplete = np.where(BUNDLE.positions[:, 0] < 30, np.nan, signals)
    incomplete[::50] = np.inf
    assert create_hold_out([incomplete]).score() == pytest.approx(
        create_hold_out([signals]).score(), rel=0.1
    )
    assert np.isnan(create_hold_out([signals * np.nan]).score())


def test_a_mask_limits_the_score(signals):
    top_mask = np.indices(BUNDLE.shape)[0] < 64
    hold_out = create_hold_out([np.where(BUNDLE.positions[:, 0] < 74, 0.5, signals)])
    assert hold_out.score(mask=top_mask) < 0.1 * hold_out.score(mask=~top_mask)
    assert np.isnan(hold_out.score(mask=np.pad(np.ones((4, 4), bool), 62)))
    with pytest.raises(sr.InputError, match="height and width"):
        hold_out.score(mask=top_mask[1:])


def test_raw_frames_score_as_their_signals_do(signals):
    calibration = sr.calibrate(render_camera_frame(np.ones(len(BUNDLE)), BUNDLE), size=128)
    raw = sr.Recording(
        sr.Kind.RAW, render_camera_frame(signals, BUNDLE)[None], calibration=calibration
    )
    as_signals = replace(raw, kind=sr.Kind.SIGNALS, frames=raw.signals, layout=raw.bundle)
    first, second = (
        sr.HoldOut(sr.Result(recording, "delaunay")).score() for recording in (raw, as_signals)
    )
    assert first == second > 0


def test_capsule_frames_are_rejected():
    with pytest.raises(sr.InputError, match="not capsule frames"):
        sr.HoldOut(sr.Result(samples.capsule_clip(1), "bicubic"))
