from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.fibre.layouts import generate_layout
from napari_pcle_sr.imaging.bicubic import downsample_frame
from napari_pcle_sr.methods.registry import list_methods
from napari_pcle_sr.quality.disagreement import LIMIT
from napari_pcle_sr.simulation.fibre import render_camera_frame

SIZE_PX = 144
BUNDLE = generate_layout(2200, SIZE_PX)
TISSUE = 0.7 * samples.tissue()[100 : 100 + SIZE_PX, 100 : 100 + SIZE_PX]
DISTANCE_PX = np.hypot(*(np.indices(BUNDLE.shape) - np.reshape([60, 85], (2, 1, 1))))
CELL_MASK = DISTANCE_PX <= 6  # four pitches across
CONTRAST = 0.25

parametrize_kinds = pytest.mark.parametrize("kind", list(sr.Kind))


@cache
def create_recording(kind, has_cell=False, noise=0.03):
    scene = TISSUE + CONTRAST * CELL_MASK * has_cell
    simulated = sr.simulate(scene, BUNDLE, gain=noise, noise=noise)
    if kind is sr.Kind.SIGNALS:
        return simulated
    if kind is sr.Kind.RAW:
        calibration = sr.calibrate(render_camera_frame(np.ones(len(BUNDLE)), BUNDLE), size=SIZE_PX)
        raw = render_camera_frame(simulated.signals[0], BUNDLE)
        return sr.Recording(kind, raw[None], calibration=calibration)
    if kind is sr.Kind.PCLE:
        frame, mask = sr.Result(simulated, "delaunay")[0], BUNDLE.field
    else:
        frame, mask = downsample_frame(scene, 3), None
        frame = frame + np.random.default_rng(0).normal(0, noise / 4, frame.shape)
    return sr.Recording(kind, np.uint8(255 * frame.clip(0, 1))[None], mask=mask)


@cache
def reconstruct_image(kind, has_cell=False):
    return sr.Result(create_recording(kind, has_cell), "live")[0]


def assert_only_the_cell_is_marked(recording, image):
    marked = sr.disagreement(recording, image) > LIMIT
    assert marked[CELL_MASK].mean() > 0.5
    assert not marked[DISTANCE_PX > 14].any()


@parametrize_kinds
def test_an_inserted_cell_is_marked(kind):
    image = reconstruct_image(kind)
    intensity_scale = image[BUNDLE.field].mean() / TISSUE[BUNDLE.field].mean()
    assert_only_the_cell_is_marked(
        create_recording(kind), image + CONTRAST * intensity_scale * CELL_MASK
    )


@parametrize_kinds
def test_an_erased_cell_is_marked(kind):
    erased = np.where(
        DISTANCE_PX < 9, reconstruct_image(kind), reconstruct_image(kind, has_cell=True)
    )
    assert_only_the_cell_is_marked(create_recording(kind, has_cell=True), erased)


@parametrize_kinds
@pytest.mark.parametrize("noise", [0, 0.03, 0.08])
def test_consistent_results_are_not_marked(kind, noise):
    recording = create_recording(kind, True, noise)
    for method in {list_methods(kind)[0].name, "live"}:
        z_scores = sr.disagreement(recording, sr.Result(recording, method)[0])
        assert (z_scores.shape, z_scores.dtype) == (BUNDLE.shape, np.float32)
        assert 0 < z_scores.max() < LIMIT


@pytest.mark.parametrize("kind", [sr.Kind.SIGNALS, sr.Kind.PCLE])
def test_the_noiseless_image_differs_by_one_standard_deviation(kind):
    signals = np.random.default_rng(0).normal(100, 20, len(BUNDLE))
    frame = signals if kind.has_fibres else sr.reconstruct(signals, BUNDLE, "delaunay")
    recording = sr.Recording(kind, frame[None], layout=BUNDLE, mask=BUNDLE.field)
    z_scores = sr.disagreement(recording, np.full(BUNDLE.shape, 100))
    assert np.sqrt(np.mean(z_scores[z_scores > 0] ** 2)) == pytest.approx(1, abs=0.2)


@parametrize_kinds
def test_a_global_gain_error_is_marked(kind):
    marked = sr.disagreement(create_recording(kind), 1.5 * reconstruct_image(kind)) > LIMIT
    assert marked[BUNDLE.field].mean() > 0.7


@parametrize_kinds
def test_nan_pixels_are_marked(kind):
    marked = (
        sr.disagreement(
            create_recording(kind), np.where(CELL_MASK, np.nan, reconstruct_image(kind))
        )
        > LIMIT
    )
    assert marked[CELL_MASK].all()
    assert not marked[DISTANCE_PX > 30].any()


def test_detail_finer_than_a_fibre_is_not_detected():
    checkerboard = 0.1 * (-1) ** np.indices(BUNDLE.shape).sum(0)
    kind = sr.Kind.SIGNALS
    assert (
        sr.disagreement(create_recording(kind), reconstruct_image(kind) + checkerboard).max()
        < LIMIT
    )


def test_a_change_of_colour_alone_is_marked():
    grey = create_recording(sr.Kind.CAPSULE)
    recording = replace(grey, frames=np.stack([grey.frames] * 3, axis=-1))
    image = sr.Result(recording, "bicubic")[0] + CELL_MASK[..., None] * [50, -25, 0]
    assert_only_the_cell_is_marked(recording, image)


def test_text_outside_the_fov_is_not_marked():
    recording = create_recording(sr.Kind.PCLE)
    frames = recording.frames.copy()
    frames[:, 2:20:2, 2:20] = 255
    image = np.where(BUNDLE.field, reconstruct_image(sr.Kind.PCLE), frames[0])
    z_scores = sr.disagreement(replace(recording, frames=frames), image)
    assert z_scores.max() < LIMIT
    assert not z_scores[~BUNDLE.field].any()


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_the_map_is_scale_invariant(unit):
    recording, image = create_recording(sr.Kind.SIGNALS), reconstruct_image(sr.Kind.SIGNALS)
    scaled = replace(recording, frames=unit * recording.frames[0][None])
    expected = sr.disagreement(recording, image)
    assert sr.disagreement(scaled, unit * image) == pytest.approx(expected, abs=1e-3)


def test_the_noise_override_is_used():
    recording, image = (
        create_recording(sr.Kind.SIGNALS),
        reconstruct_image(sr.Kind.SIGNALS) + CONTRAST * CELL_MASK,
    )
    assert sr.disagreement(replace(recording, noise=0.5), image).max() < LIMIT


@pytest.mark.parametrize("missing", [np.s_[::9], np.s_[:], BUNDLE.positions[:, 0] < 40])
def test_missing_fibres_are_not_marked(missing):
    signals = create_recording(sr.Kind.SIGNALS).signals[0].copy()
    signals[missing] = np.nan
    recording = sr.Recording(sr.Kind.SIGNALS, signals[None], layout=BUNDLE)
    assert sr.disagreement(recording, sr.Result(recording, "delaunay")[0]).max() < LIMIT


@pytest.mark.parametrize("level", [0, 1000])
def test_a_constant_frame_is_not_marked(level):
    recording = sr.Recording(sr.Kind.SIGNALS, np.full((1, len(BUNDLE)), level), layout=BUNDLE)
    assert sr.disagreement(recording, sr.Result(recording, "nw-gauss")[0]).max() < 1


@parametrize_kinds
def test_a_result_of_another_shape_is_rejected(kind):
    with pytest.raises(sr.InputError, match="has shape"):
        sr.disagreement(create_recording(kind), np.zeros((SIZE_PX, SIZE_PX + 1)))
