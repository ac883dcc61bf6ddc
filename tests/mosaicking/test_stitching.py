import numpy as np
import pytest

import napari_pcle_sr as sr
from napari_pcle_sr import samples
from napari_pcle_sr.mosaicking import pose_graph


def build_mosaics(moving_probe, references, **kwargs):
    recording = sr.Recording(
        sr.Kind.SIGNALS, moving_probe.acquire_signals(references), layout=moving_probe.bundle
    )
    return sr.mosaic(recording, method="delaunay", **kwargs)


def test_closed_path_is_estimated_within_two_pixels(moving_probe):
    angles = np.linspace(0, 2 * np.pi, 200)
    path = 256 + 110 * np.c_[np.sin(angles), np.cos(angles)]
    images = [
        moving_probe.render_frame(centre, 10 * np.sin(angle))
        for centre, angle in zip(path, angles, strict=True)
    ]
    (mosaic,) = build_mosaics(moving_probe, np.stack(images))
    estimated_path = mosaic.poses @ [79.5, 79.5, 1]
    errors = estimated_path - path
    assert np.hypot(*(errors - errors.mean(0)).T).max() < 2

    top, left = (path[0] - estimated_path[0]).round().astype(int)
    reference = samples.tissue()[top:, left:][: len(mosaic.image), : mosaic.image.shape[1]]
    assert sr.psnr(mosaic.image, reference, 1, mosaic.seen_by >= 0) > 25
    assert mosaic.frame_at(*estimated_path[70]) == 70
    assert mosaic.frame_at(*estimated_path.mean(0)) is None
    assert mosaic.frame_at(-5, 10**6) is None


def test_loop_closure_removes_drift():
    points = np.c_[np.random.default_rng(0).uniform(0, 100, (20, 2)), np.ones(20)]
    edges = [
        pose_graph.PoseGraphEdge(i, i + 1, points, np.add(points, [0.5, 0, 0])) for i in range(20)
    ]
    chained_poses = np.tile(np.eye(3), (21, 1, 1))
    assert pose_graph.solve_poses(edges, chained_poses)[-1, 0, 2] == pytest.approx(-10)
    edges.append(pose_graph.PoseGraphEdge(0, 20, points, points))
    assert abs(pose_graph.solve_poses(edges, chained_poses)[-1, 0, 2]) < 1


def test_new_mosaic_starts_where_registration_fails(moving_probe):
    sequence = moving_probe.render_sequence((5, 12), 4)
    references = np.concatenate(
        [sequence, sequence[:1, ::-1], moving_probe.render_sequence((9, 0), 3, (350, 380))]
    )
    assert [list(mosaic.frames) for mosaic in build_mosaics(moving_probe, references)] == [
        [0, 1, 2, 3],
        [5, 6, 7],
    ]
    assert [
        list(mosaic.frames)
        for mosaic in build_mosaics(moving_probe, references, frames=range(2, 6))
    ] == [[2, 3]]


def test_interpolated_mosaic_excludes_repeats_and_overlays(moving_probe):
    frames = moving_probe.interpolate_frames(
        0.5 * moving_probe.acquire_signals(moving_probe.render_sequence((5, 12), 4))
    )
    (mosaic,) = sr.mosaic(sr.Recording(sr.Kind.PCLE, frames))
    assert list(mosaic.frames) == [0, 2, 4, 6]
    assert mosaic.image.max() < 160
