"""`fusion`: motion-compensated multi-frame reconstruction."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.core.transfer import ArrayOrTensor, to_numpy
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.imaging.planes import resize_bilinear
from napari_pcle_sr.methods.base import SupportMapProvider
from napari_pcle_sr.methods.fibre.halos import suppress_halos
from napari_pcle_sr.methods.fusion.consistency import preserve_brightness, shrink_correction
from napari_pcle_sr.methods.fusion.flow_cache import FlowCache
from napari_pcle_sr.methods.fusion.merge import merge_window
from napari_pcle_sr.methods.fusion.sample_source import create_sample_source
from napari_pcle_sr.methods.registry import find_method
from napari_pcle_sr.networks.fusion_net import FusionNet, get_live_weights_path
from napari_pcle_sr.networks.loading import load_network


class FusionReconstructor(SupportMapProvider):
    """Reconstructs each frame from itself and the neighbouring frames that agree with it.

    Parameters
    ----------
    recording : Recording
        Fibre signals, raw frames or interpolated pCLE.
    options : Options
        Device and weights file.
    """

    def __init__(self, recording: Recording, options: Options) -> None:
        network = load_network(FusionNet, find_method(recording.kind, "fusion").key, options)
        live_weights = get_live_weights_path(network, find_method(recording.kind, "live").key)
        self._source = source = create_sample_source(recording, options, live_weights)
        self._fuse_frames = fuse_frames = partial(_fuse_frames, network, FlowCache(source))
        self._reconstruct = source.deduplicate_reconstructor(
            lambda indices: source.to_output_grid(indices, fuse_frames(indices)[0])
        )

    @torch.inference_mode()
    def __call__(self, indices: Sequence[int]) -> ArrayOrTensor:
        return self._reconstruct(indices)

    @torch.inference_mode()
    def support(self, index: int) -> Array:
        """Compute the effective number of frames that contribute to each pixel.

        Parameters
        ----------
        index : int
            Frame index.

        Returns
        -------
        Array
            Shape (h, w); at least 1 inside the field of view, and 0 outside.
        """
        source, (height, width) = self._source, self._source.extent
        support = self._fuse_frames([source.find_first_occurrence(index)])[1][0].mean(0)
        support = resize_bilinear(support, source.points.shape)[:height, :width]
        fov_mask = source.recording.field
        return np.asarray(
            to_numpy(resize_bilinear(support, fov_mask.shape).clamp(min=1)) * fov_mask
        )


def _fuse_frames(
    network: FusionNet, flow_cache: FlowCache, indices: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Return fused working-grid images (k, c, h, w), and their support at quarter resolution."""
    outputs, points = [], flow_cache.source.points
    # Batching gives no speed-up on a CPU, and unbatched results are bitwise reproducible.
    batches = [[index] for index in indices] if flow_cache.source.device == "cpu" else [indices]
    for values, images, window in chain.from_iterable(map(flow_cache.iter_windows, batches)):
        single_frame = flow_cache.source.reconstruct_single_frames(values, images).flatten(0, 1)
        if window.values.shape[1] == 1:
            fused, support = single_frame, torch.ones_like(window.coarse_features[:, 0, 0])
        else:
            fused, support = merge_window(network, single_frame, window, points)
            if network.trust_net:  # weights from release 0.1.0 keep their output
                fused = shrink_correction(fused, single_frame, support)
                fused = preserve_brightness(fused, single_frame, window, points.interior_mask)
        if network.trust_net and flow_cache.source.recording.modality.has_fibres:
            fused = suppress_halos(fused, images.flatten(0, 1))
        outputs.append((fused, support))
    fused, support = (torch.cat(tensors) for tensors in zip(*outputs, strict=True))
    return fused.unflatten(0, (len(indices), -1)), support.unflatten(0, (len(indices), -1))
