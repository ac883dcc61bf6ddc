"""`live` for capsule frames: a small CNN that upscales at video rate on a CPU."""

from torch import Tensor

from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.imaging.compression import CompressionEstimate
from napari_pcle_sr.methods.base import Reconstructor
from napari_pcle_sr.methods.capsule.luminance import create_detail_reconstructor
from napari_pcle_sr.networks.capsule_upscaler import CapsuleUpscaler, build_input_planes
from napari_pcle_sr.networks.loading import load_network
from napari_pcle_sr.networks.tiling import run_tiled


def create_live_reconstructor(recording: Recording, options: Options) -> Reconstructor:
    """Create the `live` reconstructor for a scale of 2, 3 or 4.

    Parameters
    ----------
    recording : Recording
        Capsule frames.
    options : Options
        Scale, device and weights file.

    Returns
    -------
    Reconstructor
        Maps frame indices to upscaled frames.
    """
    scale = options.scale
    network = load_network(CapsuleUpscaler, "capsule-live", options)

    def predict_detail(luma: Tensor, compressions: list[CompressionEstimate]) -> Tensor:
        planes = build_input_planes(luma, compressions)
        return run_tiled(lambda tile: network(tile, scale), planes, network.halo)

    return create_detail_reconstructor(predict_detail, recording, options)
