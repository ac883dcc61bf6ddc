"""Device selection. torch is imported only when a GPU or a network needs it."""

from functools import cache
from types import ModuleType

from napari_pcle_sr.core.errors import InputError, PcleError


def load_torch() -> ModuleType:
    """Import and return torch, raising `PcleError` if that fails."""
    try:
        import torch
    except (ImportError, OSError) as error:
        raise PcleError(f"This method needs PyTorch, which did not load ({error}).") from error
    return torch


def list_installed_gpus() -> list[str]:
    """Return each GPU that torch detects, whether or not it works: "cuda:N", or "mps"."""
    torch = load_torch()
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, "mps"] if torch.backends.mps.is_available() else gpus


@cache
def find_device_error(device: str) -> str | None:
    """Run one kernel on a GPU, and return the error message if that fails.

    torch reports a card as available even if its build has no kernels for it.
    """
    try:
        load_torch().ones(2, device=device).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


@cache
def list_devices() -> tuple[str, ...]:
    """Return the device types that work, fastest first. Imports torch."""
    installed_gpus = list_installed_gpus()
    gpu_types = (
        name
        for name, first_device in (("cuda", "cuda:0"), ("mps", "mps"))
        if first_device in installed_gpus and not find_device_error(first_device)
    )
    return *gpu_types, "cpu"


def resolve_device(device: str | None, needs_torch: bool) -> str:
    """Validate `device`, or select the fastest available one.

    Parameters
    ----------
    device : str or None
        The requested device; None selects one.
    needs_torch : bool
        If False, automatic selection gives "cpu" unless the devices are already listed, so that
        the method never waits for torch to import.

    Returns
    -------
    str
        "cpu", "cuda", "cuda:N" or "mps".
    """
    if device == "cpu" and not needs_torch:
        return device
    if device is None:
        return list_devices()[0] if needs_torch or list_devices.cache_info().currsize else "cpu"
    if device in list_devices():
        return device
    alternatives = " or ".join(list_devices())
    if (gpu := "cuda:0" if device == "cuda" else device) not in list_installed_gpus():
        raise InputError(f"There is no device '{device}'; use {alternatives}.")
    if error := find_device_error(gpu):
        raise InputError(f"PyTorch cannot run on '{device}' ({error}); use {alternatives}.")
    return device


def scale_batch_size(cpu_batch_size: int, device: object) -> int:
    """Scale a batch size that suits a CPU's cache to one that saturates `device`."""
    if str(device).startswith("cuda"):  # every method then uses under half of the GPU's memory
        memory_gib: int = load_torch().cuda.get_device_properties(device).total_memory >> 30
        return cpu_batch_size * min(max(2 * memory_gib, 1), 64)
    return cpu_batch_size if str(device) == "cpu" else 8 * cpu_batch_size


def is_out_of_memory(error: Exception) -> bool:
    """Return whether `error` is an allocation failure.

    Most of torch's allocators raise a plain `RuntimeError`, so its message is checked.
    """
    markers = "out of memory", "allocate memory", "ALLOC_FAILED"
    return isinstance(error, MemoryError) or any(marker in str(error) for marker in markers)
