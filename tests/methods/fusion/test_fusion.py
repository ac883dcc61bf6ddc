from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.core.frames import stack_frames
from napari_pcle_sr.imaging.planes import resize_bilinear
from napari_pcle_sr.methods.fusion.flow_cache import FlowCache
from napari_pcle_sr.methods.fusion.merge import merge_window
from napari_pcle_sr.methods.fusion.sample_source import create_sample_source
from napari_pcle_sr.networks.fusion_net import FusionNet
from napari_pcle_sr.networks.loading import load_network

parametrise_kinds = pytest.mark.parametrize("kind", ["signals", "pcle"])


def create_recording(moving_probe, signals):
    return sr.Recording(sr.Kind.SIGNALS, signals, layout=moving_probe.bundle)


@pytest.mark.parametrize("pose", [((200.4, 200.9),), ((212, 180), 2), ((190, 235), -1, 0.06)])
def test_flow_has_subpixel_accuracy(moving_probe, pose):
    signals = moving_probe.acquire_signals(
        np.stack([moving_probe.render_frame((200, 200)), moving_probe.render_frame(*pose)])
    )
    flows = FlowCache(
        create_sample_source(create_recording(moving_probe, signals), sr.Options())
    ).get_flow(0, 1)
    flow = (
        resize_bilinear(flows.backward, moving_probe.bundle.shape).numpy()[::-1]
        * moving_probe.size
        / 2
    )
    first_frame_coordinates = np.indices(moving_probe.bundle.shape) + flow
    overlap = moving_probe.interior_mask & ndimage.map_coordinates(
        moving_probe.interior_mask, first_frame_coordinates, order=0
    )
    error = (
        first_frame_coordinates
        + 200
        - (moving_probe.size - 1) / 2
        - moving_probe.get_tissue_coordinates(*pose)
    )
    assert np.hypot(*error)[overlap].mean() < 0.4


@parametrise_kinds
@pytest.mark.parametrize(("step", "min_gain_db"), [((2.3, 4.1), 1.5), ((0, 0), -0.05)])
def test_fusion_outperforms_live_in_motion_and_equals_it_at_rest(
    moving_probe, kind, step, min_gain_db
):
    """A gain at rest would be a temporal average, which flattens transients."""
    references = moving_probe.render_sequence(step)
    signals = moving_probe.acquire_signals(references)
    fused, live = (
        moving_probe.compute_psnrs(
            moving_probe.reconstruct_frames(kind, signals, method), references
        )
        for method in ("fusion", "live")
    )
    assert (fused - live).min() > min_gain_db


@parametrise_kinds
def test_fusion_outperforms_live_on_every_frame_of_living_tissue(moving_probe, kind):
    options = {"motion": "living", "frames": 6, "fluorescence": True, "grain": 0.02}
    recording = sr.simulate(samples.tissue()[:400, :400], moving_probe.bundle, **options)
    references = stack_frames(recording.reference, range(6))
    signals = moving_probe.acquire_signals(references)
    fused, live = (
        moving_probe.compute_psnrs(
            moving_probe.reconstruct_frames(kind, signals, method), references
        )
        for method in ("fusion", "live")
    )
    assert (fused - live).min() > 0


@parametrise_kinds
def test_faint_transient_at_rest_keeps_its_peak_and_its_onset(moving_probe, kind):
    cell_mask = np.hypot(*(np.indices(moving_probe.bundle.shape) % 40 - 20)) < 5
    cell_mask &= moving_probe.interior_mask
    baseline = moving_probe.acquire_signals(0.7 * moving_probe.render_sequence((0, 0), 7))
    trace = 0.06 * np.array([0, 0, 0, 1, 0.7, 0.5, 0.35])[:, None]
    flashing = np.float32(baseline + trace * moving_probe.bundle.sampling(cell_mask.reshape(1, -1)))
    fused, live = (
        moving_probe.reconstruct_frames(kind, flashing, method)[:, cell_mask].mean(1) / 0.06
        - moving_probe.reconstruct_frames(kind, baseline, method)[:, cell_mask].mean(1) / 0.06
        for method in ("fusion", "live")
    )
    assert fused[3] > 0.95 * live[3] > {"signals": 0.6, "pcle": 0.45}[kind]
    assert fused[:3].max() < 0.05


def test_strongly_skewed_frames_are_registered_and_unrelated_ones_are_not():
    bundle, (rows, columns) = sr.generate_layout(7000, 256), np.indices((256, 256))
    scene = ndimage.gaussian_filter(samples.tissue(), 2)
    references = [
        ndimage.map_coordinates(scene, [rows + 100, columns + 120 + skew * (rows - 128)], order=1)
        for skew in (-0.2, 0.2)
    ]
    signals = bundle.sampling(np.reshape([*references, references[0].T], (3, -1)))
    recording = sr.Recording(sr.Kind.SIGNALS, signals, layout=bundle)
    flow_cache = FlowCache(create_sample_source(recording, sr.Options()))
    assert flow_cache.get_flow(0, 1) is not None
    assert flow_cache.get_flow(1, 2) is None


def test_fixed_gain_errors_are_removed_from_a_moving_probe(moving_probe):
    references = moving_probe.render_sequence((2.3, 4.1), 12)
    signals, gain_slopes = moving_probe.acquire_signals(references), {}
    recording = replace(create_recording(moving_probe, signals), remove_pattern=False)
    for method in ("live", "fusion"):
        errors = np.stack(list(sr.Result(recording, method))) - references
        at_fibres = moving_probe.bundle.sampling(errors.mean(0).reshape(1, -1))[0]
        is_interior = moving_probe.interior_mask.ravel()[moving_probe.bundle.pixel_indices]
        gain_slopes[method] = np.polyfit(
            moving_probe.gains[is_interior], at_fibres[is_interior], 1
        )[0]
    assert abs(gain_slopes["fusion"]) < 0.25 * gain_slopes["live"]


def test_static_scene_keeps_its_contrast(moving_probe):
    references = ndimage.gaussian_filter(
        moving_probe.render_sequence((0, 0), start=(380, 300)), 1, axes=(1, 2)
    )
    fused = moving_probe.reconstruct_frames(
        "signals", moving_probe.acquire_signals(references), "fusion"
    )[4]
    detail = [(x - ndimage.gaussian_filter(x, 6))[50:110, 50:110] for x in (fused, references[4])]
    assert detail[0].std() == pytest.approx(detail[1].std(), rel=0.15)


@parametrise_kinds
def test_transient_feature_is_preserved_without_ghosting(moving_probe, kind):
    cell_mask = np.hypot(*(np.indices(moving_probe.bundle.shape) - 75)) < 5
    baseline = moving_probe.acquire_signals(0.7 * moving_probe.render_sequence((1, 2)))
    with_cell = baseline.copy()
    with_cell[3] += 0.25 * moving_probe.bundle.sampling(cell_mask.reshape(1, -1))[0]
    change = moving_probe.reconstruct_frames(
        kind, with_cell, "fusion"
    ) - moving_probe.reconstruct_frames(kind, baseline, "fusion")
    contrast_ratio = change[:, cell_mask].mean(1) / 0.25
    assert np.abs(np.delete(contrast_ratio, 3)).max() < 0.06
    assert contrast_ratio[3] > 0.75


@parametrise_kinds
def test_fusion_matches_live_at_scene_cuts_and_blank_frames(moving_probe, kind):
    first, second = (
        moving_probe.render_sequence((2, 4), 3),
        moving_probe.render_sequence((30, 9), 3, (330, 380)),
    )
    references = np.concatenate(
        [first, first[:1, ::-1], second, np.full_like(first[:1], 0.1), first]
    )
    signals = moving_probe.acquire_signals(references)
    fused, live = (
        moving_probe.reconstruct_frames(kind, signals, method) for method in ("fusion", "live")
    )
    assert (
        moving_probe.compute_psnrs(fused, references) - moving_probe.compute_psnrs(live, references)
    ).min() > -0.1
    np.testing.assert_allclose(fused[3], live[3], atol=2e-3)


def test_support_counts_contributing_frames_per_pixel(moving_probe):
    references = np.concatenate(
        [
            moving_probe.render_sequence((0, 10), 5),
            moving_probe.render_sequence((0, 0), 1, (400, 400)),
        ]
    )
    result = sr.Result(
        create_recording(moving_probe, moving_probe.acquire_signals(references)), "fusion"
    )
    support = result.support(0)
    assert support[70:90, 90:120].mean() == pytest.approx(5, abs=0.5)
    assert support[70:90, 3:6].mean() < 2
    assert not support[~moving_probe.bundle.field].any()
    assert result.support(5).max() == 1


def test_random_and_sequential_access_are_identical(moving_probe):
    long_recording = create_recording(
        moving_probe, moving_probe.acquire_signals(moving_probe.render_sequence((1, 3), 20))
    )
    sequential, random_access = (
        list(sr.Result(long_recording, "fusion")),
        sr.Result(long_recording, "fusion"),
    )
    for index in (19, 2, 11):
        np.testing.assert_array_equal(random_access[index], sequential[index])


def test_output_is_zero_where_signals_are_missing(moving_probe):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((2, 3), 3))
    signals[:, moving_probe.bundle.positions[:, 1] > 100] = np.nan
    fused = moving_probe.reconstruct_frames("signals", signals, "fusion")
    assert fused[:, 60:100, 40:95].all()
    assert not fused[..., 102:].any()


def test_channel_that_is_black_in_one_frame_stays_black(moving_probe):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 4), 5))
    channels = np.stack([signals, signals], -1)
    channels[2, :, 1] = 0
    images = sr.reconstruct(channels, moving_probe.bundle, "fusion")
    assert np.isfinite(images).all()
    assert not images[2, ..., 1].any()


def test_neighbour_that_shares_only_the_rim_is_ignored(moving_probe):
    signals = moving_probe.acquire_signals(moving_probe.render_sequence((3, 4), 2))
    source = create_sample_source(create_recording(moving_probe, signals), sr.Options())
    _, images, window = next(FlowCache(source).iter_windows([0]))
    window.flows[:, 1, 0], window.flows[:, 1, 1] = 1.85, 0
    network = load_network(FusionNet, "signals-fusion", sr.Options())
    assert merge_window(network, images[0], window, source.points)[1].max() < 1.01
