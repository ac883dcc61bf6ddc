"""Suppression of the halo that sharpening leaves where a plain area meets a strong edge."""

import torch
from torch import Tensor

from napari_pcle_sr.imaging.planes import dilate_3x3, resize_bilinear

# The variation of an envelope, over the local contrast, up to which it counts as a plain area.
MAX_PLAIN_VARIATION = 0.15
MARGIN_GAIN = 4  # widens the envelopes by this multiple of any further variation


def suppress_halos(images: Tensor, interpolated: Tensor) -> Tensor:
    """Clamp images to the envelopes of the measurements, where these are flat beside an edge.

    A real core is smaller than the Voronoi cell that the networks assume, so they over-sharpen.
    Texture and small spots have no flat envelope, and keep their peaks.

    Parameters
    ----------
    images, interpolated : Tensor
        Reconstructions and the linear interpolation, shape (k, h, w). 4 must divide h and w.

    Returns
    -------
    Tensor
        Shape (k, h, w).
    """
    # The lower envelope is negated, so that both are maxima.
    rows = interpolated.unflatten(1, (-1, 4))
    extrema = torch.stack([rows.amax(2), -rows.amin(2)])
    extrema = extrema[..., ::2].maximum(extrema[..., 1::2])
    envelopes = dilate_3x3(extrema[..., ::2].maximum(extrema[..., 1::2]))
    variation = envelopes + dilate_3x3(dilate_3x3(-envelopes))
    margin = (variation - MAX_PLAIN_VARIATION * envelopes.sum(0)).clamp_(min=0)
    upper, lower = resize_bilinear(envelopes + MARGIN_GAIN * margin, images.shape)
    return images.clamp(lower.neg_(), upper)
