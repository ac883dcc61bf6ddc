"""Pose-graph optimisation with loop closure for a sequence of tracked frames."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import spsolve
from scipy.spatial import KDTree

from napari_pcle_sr.core import progress
from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.mosaicking.registration import AffineRegistrar, FrameFeatures
from napari_pcle_sr.mosaicking.tracking import KEYFRAME_SPACING, TrackedFrame

# Loop-closure thresholds, in field-of-view widths.
MAX_LOOP_DISTANCE = 0.55  # between the centres of two candidate frames
MAX_LOOP_DRIFT = 0.25  # disagreement between a loop closure and the chained poses
CORRESPONDENCE_SPACING = 0.1  # between the points that represent an edge
ROTATION_PRIOR_WEIGHTS = (0.01, 0.3)  # across and along rows, relative to an edge


class PoseGraphEdge(NamedTuple):
    """Matching points (m, 3), as (row, column, 1), in two frames of a sequence."""

    first_index: int
    second_index: int
    first_points: Array
    second_points: Array


class PoseGraph:
    """The registrations between the frames of one tracked sequence."""

    def __init__(self, registrar: AffineRegistrar) -> None:
        self._registrar = registrar
        self._poses: list[Array] = []
        self._edges: list[PoseGraphEdge] = []
        self._candidates: dict[int, FrameFeatures] = {}  # for loop closure, by index
        self._last_features: FrameFeatures | None = None
        spacing = max(round(CORRESPONDENCE_SPACING * registrar.fov_width), 1)
        points = spacing * np.argwhere(registrar.fov_mask[::spacing, ::spacing])
        self._points = np.c_[points, np.ones(len(points))]

    def add_frame(self, frame: TrackedFrame) -> None:
        """Append the next frame, with an edge to its keyframe."""
        self._poses.append(frame.pose)
        self._last_features = frame.features
        if frame.frame_index > 0:
            edge = self._create_edge(frame.keyframe_index, frame.frame_index, frame.to_keyframe)
            self._edges.append(edge)
            last_pose = self._poses[next(reversed(self._candidates))]
            if self._registrar.measure_distance(frame.pose, last_pose) < KEYFRAME_SPACING:
                return
        self._candidates[frame.frame_index] = frame.features

    def optimise_poses(self) -> Array:
        """Close loops, and return globally consistent poses, (k, 3, 3)."""
        assert self._last_features is not None
        self._candidates[len(self._poses) - 1] = self._last_features
        return solve_poses([*self._edges, *self._find_loop_closures()], np.array(self._poses))

    def _create_edge(self, first_index: int, second_index: int, transform: Array) -> PoseGraphEdge:
        """Sample `transform`, from the second frame to the first, where the frames overlap."""
        fov_mask, first_points = self._registrar.fov_mask, self._points @ transform.T
        pixels = first_points[:, :2].round().astype(int)
        is_inside = ((pixels >= 0) & (pixels < fov_mask.shape)).all(1)
        is_inside[is_inside] = fov_mask[*pixels[is_inside].T]
        return PoseGraphEdge(
            first_index, second_index, first_points[is_inside], self._points[is_inside]
        )

    def _find_loop_closures(self) -> Iterator[PoseGraphEdge]:
        """Register each candidate with its predecessor, and 2 earlier ones that overlap it."""
        registrar, indices = self._registrar, list(self._candidates)
        centres = np.array([self._poses[index] @ registrar.centre for index in indices])
        nearest = KDTree(centres).query(
            centres, 12, distance_upper_bound=MAX_LOOP_DISTANCE * registrar.fov_width
        )[1]
        for rank, second_index in enumerate(indices[1:], 1):
            progress.report_progress("Closing loops", rank, len(indices))
            earlier_indices = [indices[other] for other in nearest[rank] if other < rank - 3]
            for first_index in [indices[rank - 1], *earlier_indices[:2]]:
                if (transform := self._register_pair(first_index, second_index)) is not None:
                    yield self._create_edge(first_index, second_index, transform)

    def _register_pair(self, first_index: int, second_index: int) -> Array | None:
        """Register two candidates from their chained poses, or else by phase correlation."""
        registrar = self._registrar
        pair = self._candidates[second_index], self._candidates[first_index]
        chained = np.linalg.solve(self._poses[first_index], self._poses[second_index])
        for initial_transform in chained, None:
            if (match := registrar.register_coarsely(*pair, initial_transform)).is_matched:
                match = registrar.register_finely(*pair, match.transform)
                drift = registrar.measure_distance(match.transform, chained)
                if match.is_matched and drift < MAX_LOOP_DRIFT:
                    return match.transform
        return None


def solve_poses(edges: list[PoseGraphEdge], chained_poses: Array) -> Array:
    """Solve for the affine poses that minimise the edges' squared point distances.

    Unconstrained affine poses would shrink the mosaic to reduce the error. Each is therefore
    regularised towards a rotation: strongly along rows, and weakly across them to allow scan skew.

    Parameters
    ----------
    edges : list of PoseGraphEdge
        They must connect all frames.
    chained_poses : ndarray, (k, 3, 3)
        The tracker's estimates, which resolve whole turns.

    Returns
    -------
    ndarray, (k, 3, 3)
    """
    frame_count = len(chained_poses)
    angles = _estimate_rotations(edges, chained_poses)
    cos, sin, zero = np.cos(angles), np.sin(angles), np.zeros(frame_count)
    rotations = np.array([[cos, sin, zero], [-sin, cos, zero]]).transpose(2, 1, 0).reshape(-1, 2)
    blocks, indices = [], []
    for edge in edges:
        terms = np.c_[edge.first_points, -edge.second_points]
        blocks.append(terms.T @ terms / len(terms))
        indices.append(
            np.add.outer([3 * edge.first_index, 3 * edge.second_index], range(3)).ravel()
        )
    rows, columns = np.repeat(indices, 6), np.tile(indices, 6).ravel()
    normal_matrix = coo_array(
        (np.ravel(blocks), (rows, columns)), (3 * frame_count, 3 * frame_count)
    )
    point_variance = max(edges[0].first_points[:, :2].var(0).mean(), 1)
    prior_weights = point_variance * np.tile([*ROTATION_PRIOR_WEIGHTS, 0], frame_count)
    prior_weights[2] = 1  # fix the first frame's translation
    solution = spsolve(
        (normal_matrix + diags_array(prior_weights)).tocsc(), prior_weights[:, None] * rotations
    )
    poses = np.tile(np.eye(3), (frame_count, 1, 1))
    poses[:, :2] = solution.reshape(frame_count, 3, 2).transpose(0, 2, 1)
    return poses


def _estimate_rotations(edges: list[PoseGraphEdge], chained_poses: Array) -> Array:
    """Estimate the angle of each frame's rows in radians by least-squares rotation averaging."""
    chained_angles = np.unwrap(np.arctan2(*chained_poses[:, :2, 1].T))
    relative_angles = np.zeros(len(edges) + 1)
    entries = [(len(edges), 0, 1)]  # fix the first frame's angle at 0
    for row, edge in enumerate(edges):
        angle = np.arctan2(*np.linalg.lstsq(edge.second_points, edge.first_points)[0][1, :2])
        chained_angle = chained_angles[edge.second_index] - chained_angles[edge.first_index]
        relative_angles[row] = np.unwrap([chained_angle, angle])[1]
        entries += [(row, edge.second_index, 1), (row, edge.first_index, -1)]
    rows, columns, signs = np.transpose(entries)
    incidence = coo_array((signs.astype(float), (rows, columns))).tocsc()
    return np.asarray(spsolve((incidence.T @ incidence).tocsc(), incidence.T @ relative_angles))
