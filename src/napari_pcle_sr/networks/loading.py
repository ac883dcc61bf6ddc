"""Construction of trained networks from weights files."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.networks.layers import FusedConvolution
from napari_pcle_sr.weights import Weights, load_weights, weights_path


def load_network[N: nn.Module](
    network_class: Callable[..., N], key: str, options: Options, reduce: bool = True
) -> N:
    """Load a trained network for inference. Repeated calls return the cached network.

    Parameters
    ----------
    network_class : type
        The architecture, called with the keywords stored in the weights file.
    key : str
        The method, e.g. "signals-live".
    options : Options
        Supplies the device and the weights file.
    reduce : bool, default True
        Reduce convolution weights to bfloat16 where that is faster. The network must then cast
        its input to their dtype.

    Returns
    -------
    torch.nn.Module
        In evaluation mode, on the device, with channels-last weights.
    """
    device = options.device or "cpu"
    weights, path = load_weights(key, options.weights), weights_path(key, options.weights)
    use_bfloat16 = reduce and has_fast_bfloat16(device)
    network: N = _build_for_inference(network_class, weights, path, device, use_bfloat16)
    return network


def has_fast_bfloat16(device: str) -> bool:
    """Return whether `device` is a CPU with AVX-512 bfloat16. CUDA already convolves in TF32."""
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_native_bfloat16(device: str) -> bool:
    """Return whether training on `device` gains from bfloat16, which older cards only emulate."""
    if not device.startswith("cuda"):
        return has_fast_bfloat16(device)
    with torch.cuda.device(device):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))


def build_network[N: nn.Module](network_class: Callable[..., N], weights: Weights, path: Path) -> N:
    """Build a float32 network on the CPU from `weights`. `path` names the file in errors.

    Raises
    ------
    InputError
        If the tensors do not match the stored architecture.
    """
    try:
        with torch.device("meta"):  # untrusted metadata must not cause an allocation
            network = network_class(**weights.architecture)
        state = {name: torch.tensor(tensor).float() for name, tensor in weights.tensors.items()}
        network.load_state_dict(state, assign=True)
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path.name} is damaged: its tensors do not match its architecture."
        ) from error
    return network


@lru_cache(maxsize=16)
def _build_for_inference(
    network_class: Any, weights: Weights, path: Path, device: str, use_bfloat16: bool
) -> Any:
    network = build_network(network_class, weights, path).requires_grad_(False).eval()
    for module in network.modules():
        if use_bfloat16 and isinstance(module, nn.Conv2d):
            module.bfloat16()
    network.to(device, memory_format=torch.channels_last)
    for module in network.modules():
        if isinstance(module, FusedConvolution):
            module.enable_winograd()
    return network
