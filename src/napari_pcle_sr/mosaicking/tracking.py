"""Causal tracking of the probe's pose, against keyframes."""

from typing import NamedTuple

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.mosaicking.registration import AffineRegistrar, FrameFeatures

KEYFRAME_SPACING = 0.2  # in field-of-view widths
MAX_CORRECTION = 0.05  # of a chained pose by its keyframe, in field-of-view widths
SKEW_RETENTION = 0.8  # of a keyframe's deviation from a rotation, across its rows


class TrackedFrame(NamedTuple):
    """A frame's position in its sequence. Transforms are (3, 3), on (row, column, 1)."""

    frame_index: int  # in the sequence; 0 if it matched no earlier frame
    features: FrameFeatures
    pose: Array  # to the sequence's first frame
    keyframe_index: int
    to_keyframe: Array


class PoseTracker:
    """Registers each frame with its predecessor, and refines the result against a keyframe.

    The fixed fibre pattern biases small displacements towards zero. Chaining consecutive frames
    would accumulate that bias, whereas the pattern of a distant keyframe is not aligned.

    Attributes
    ----------
    keyframe : TrackedFrame or None
        The frame against which the last frame was refined.
    """

    def __init__(self, registrar: AffineRegistrar) -> None:
        self._registrar = registrar
        self._previous: TrackedFrame | None = None
        self.keyframe: TrackedFrame | None = None

    def track_frame(self, image: Array) -> TrackedFrame:
        """Estimate the pose of the next image. If it does not match, it starts a new sequence."""
        registrar, previous, keyframe = self._registrar, self._previous, self.keyframe
        features = registrar.compute_features(image)
        if previous is None or keyframe is None:
            return self.start_sequence(features)
        step = registrar.register_coarsely(features, previous.features)
        if not step.is_matched:
            return self.start_sequence(features)

        candidates = [(previous, step.transform)]
        if keyframe is not previous and (
            registrar.measure_distance(previous.to_keyframe @ step.transform, np.eye(3))
            < KEYFRAME_SPACING
        ):
            candidates.insert(0, (keyframe, previous.to_keyframe @ step.transform))
        for keyframe, transform in candidates:
            refined = registrar.register_finely(features, keyframe.features, transform)
            correction = registrar.measure_distance(refined.transform, transform)
            if refined.is_matched and correction < MAX_CORRECTION:
                transform = refined.transform
                break
        pose = self._limit_strain(keyframe.pose @ transform)
        self.keyframe = keyframe
        self._previous = TrackedFrame(
            previous.frame_index + 1, features, pose, keyframe.frame_index, transform
        )
        return self._previous

    def start_sequence(self, features: FrameFeatures) -> TrackedFrame:
        """Make a frame the origin of a new sequence."""
        self._previous = self.keyframe = TrackedFrame(0, features, np.eye(3), 0, np.eye(3))
        return self._previous

    def _limit_strain(self, pose: Array) -> Array:
        """Move a pose towards a rotation about the centre, so that its scale cannot drift.

        A row is scanned at once, so it keeps its length. Motion skews a frame across its rows.
        """
        along_row = pose[:2, 1] / np.hypot(*pose[:2, 1])
        normal = np.array([along_row[1], -along_row[0]])
        limited = pose.copy()
        limited[:2, 0], limited[:2, 1] = normal + SKEW_RETENTION * (pose[:2, 0] - normal), along_row
        limited[:, 2] += (pose - limited) @ self._registrar.centre
        return limited
