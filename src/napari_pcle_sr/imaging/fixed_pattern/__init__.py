"""Estimation and removal of a probe's fixed pattern: dirt, dim and dead fibres, gain errors."""

from napari_pcle_sr.imaging.fixed_pattern.estimator import MIN_VIEW_COUNT, FixedPatternEstimator
from napari_pcle_sr.imaging.fixed_pattern.pattern import FixedPattern

__all__ = ["MIN_VIEW_COUNT", "FixedPattern", "FixedPatternEstimator"]
