"""Registration of every frame of a recording with one reference frame."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.methods.result import Result
from napari_pcle_sr.mosaicking.registration import AffineRegistrar

STRUCTURE_SIGMA_FRACTION = 0.02  # of the field of view's width


def iter_transforms(recording: Recording, reference_frame: int) -> Iterator[Array | None]:
    """Yield the affine map, (3, 3), from `reference_frame` to each frame; None if none matches.

    Errors do not accumulate, as no transform is chained. One estimate serves all channels.
    """
    if not recording.modality.supports_mosaics:
        raise InputError("Motion correction needs pCLE: capsule frames are not planar views.")
    images: Frames = recording.frames
    if recording.modality.has_fibres:
        images = Result(recording, "delaunay", Options("cpu"))
    registrar, previous = AffineRegistrar(recording.field), np.eye(3)
    compress = _create_compressor(images[reference_frame], recording.field)
    reference = registrar.compute_features(compress(images[reference_frame]))
    for index in range(len(recording)):
        features = registrar.compute_features(compress(images[index]))
        candidates = (
            registrar.register_coarsely(reference, features, each) for each in (None, previous)
        )
        best = max(candidates, key=lambda registration: registration.correlation)
        refined = registrar.register_finely(reference, features, best.transform)
        if refined.is_matched or best.is_matched:
            previous = (refined if refined.is_matched else best).transform
            yield previous
        else:
            yield None


def _create_compressor(reference: Array, fov_mask: Array) -> Callable[[Array], Array]:
    """Return a saturating map from images, (h, w[, c]), to one plane for registration.

    Active cells may be many times brighter than at rest, and would otherwise dominate the match.
    A channel's weight is the fraction of its variance that survives smoothing: small for noise.
    """

    def compress_channels(image: Array) -> Array:
        values = np.nan_to_num(np.atleast_3d(image).astype(np.float32), posinf=0).clip(0)
        return np.asarray(values / (values + values[fov_mask].mean(0) + np.finfo(np.float32).tiny))

    planes = compress_channels(reference)
    planes = (planes - planes[fov_mask].mean(0)) * fov_mask[..., None]
    sigma = STRUCTURE_SIGMA_FRACTION * np.sqrt(fov_mask.sum())
    smoothed = ndimage.gaussian_filter(planes, sigma, axes=(0, 1))
    weights = np.square(smoothed).sum((0, 1)) / np.square(planes).sum((0, 1)).clip(1e-12)
    return lambda image: compress_channels(image) @ weights
