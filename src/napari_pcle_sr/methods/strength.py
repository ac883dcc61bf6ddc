"""Linear blending from the source to a method's full result."""

from collections.abc import Sequence

import numpy as np

from napari_pcle_sr.core.transfer import ArrayOrTensor, is_on_gpu, to_device_float, to_numpy
from napari_pcle_sr.methods.base import Reconstructor


def blend_with_source(
    reconstruct: Reconstructor, read_source: Reconstructor, strength: float, is_integer: bool
) -> Reconstructor:
    """Return a reconstructor of ``source + strength * (result - source)``.

    Parameters
    ----------
    reconstruct, read_source : Reconstructor
        The full result, and the source on the same grid.
    strength : float
        From 0 to 1.
    is_integer : bool
        Whether to round the blend, because the result has an integer dtype.
    """

    def reconstruct_blended(indices: Sequence[int]) -> ArrayOrTensor:
        images, sources = reconstruct(indices), to_numpy(read_source(indices))
        if is_on_gpu(images):
            blend = to_device_float(sources, images.device).lerp(images.float(), strength)
            return blend.round() if is_integer else blend
        sources = sources.astype(np.result_type(sources, np.float32))
        array = sources + strength * (to_numpy(images) - sources)
        return np.asarray(np.rint(array) if is_integer else array)

    return reconstruct_blended
