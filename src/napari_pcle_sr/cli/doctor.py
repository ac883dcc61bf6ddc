"""pcle-sr doctor: versions, devices, and a check of every method on each of them."""

import os
import platform
import re
import time
from dataclasses import replace
from importlib import metadata

import numpy as np
import typer
from rich.table import Table
from rich.text import Text

from napari_pcle_sr import __version__
from napari_pcle_sr.cli.terminal import print_message, stderr_console, stdout_console
from napari_pcle_sr.core import devices
from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.frames import Array, stack_frames
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Kind, Recording
from napari_pcle_sr.methods.registry import METHODS, Method, get_plugin_errors

PACKAGE_NAMES = ("napari", "torch", "numba", "numpy", "scipy", "av", "tifffile", "pydicom")
FRAME_COUNT = 16
TIMING_SECONDS = 0.5  # per method and device, after one frame to warm up
MIN_AGREEMENT_DB = 45  # allows for bfloat16 and TF32


def run_doctor() -> None:
    """Print versions and devices, then check and time every method on each device.

    Uses built-in samples, and takes about a minute. The output names no user, computer or file.
    """
    for line in _describe_system():
        print_message(line)
    problems = [f"Failed: {_remove_paths(error)}" for error in get_plugin_errors()]
    table = Table("Data", "Method", "Device", "ms per frame", "PSNR against CPU", box=None)
    recordings = _create_recordings()
    for method in METHODS:
        cpu_image = None
        for device in reversed(devices.list_devices()) if method.supports_gpu else ["cpu"]:
            name = f"{method.kind} {method.name} on {device}"
            try:
                with stderr_console.status(Text(name)):
                    image, seconds = _time_method(recordings[method.kind], method, device)
                cpu_image = image if device == "cpu" else cpu_image
                agreement = _check_image(image, None if device == "cpu" else cpu_image)
                cells = f"{1e3 * seconds:.1f}", agreement
            except Exception as error:  # a driver or a registered method may raise anything
                cells = "failed", ""
                problems.append(f"Failed: {name}: {type(error).__name__}: {_remove_paths(error)}")
            table.add_row(*map(Text, (method.kind.label, method.name, device, *cells)))
    stdout_console.print(table)
    for line in problems or ["Every method works on every device."]:
        print_message(line, "red" if problems else "")
    if problems:
        raise typer.Exit(1)


def _describe_system() -> list[str]:
    from napari_pcle_sr.networks.loading import has_fast_bfloat16

    torch = devices.load_torch()
    lines = [
        f"napari-pcle-sr {__version__}, Python {platform.python_version()}, "
        f"{platform.system()} on {platform.machine()}",
        ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGE_NAMES),
        f"cpu: {os.process_cpu_count()} cores, {torch.get_num_threads()} threads, "
        f"{torch.backends.cpu.get_cpu_capability()}, "
        f"{'bfloat16' if has_fast_bfloat16('cpu') else 'float32'}",
    ]
    for device in devices.list_installed_gpus():
        description = "Apple GPU"
        if device != "mps":
            properties = torch.cuda.get_device_properties(device)
            description = (
                f"{properties.name}, {properties.total_memory / 2**30:.0f} GiB, compute capability "
                f"{properties.major}.{properties.minor}, CUDA {torch.version.cuda}"
            )
        error = devices.find_device_error(device)
        status = f"; not used: {_remove_paths(error)}" if error else ""
        lines.append(f"{device}: {description}{status}")
    return lines


def _create_recordings() -> dict[Kind, Recording]:
    """Return a sample for each kind of method, in memory, so that simulating it is not timed."""
    from napari_pcle_sr import samples
    from napari_pcle_sr.methods.result import Result

    signals, capsule = (
        replace(sample, frames=stack_frames(sample.frames, range(FRAME_COUNT)))
        for sample in (samples.fibre_signals(FRAME_COUNT), samples.capsule_clip(FRAME_COUNT))
    )
    images = np.stack(list(Result(signals, "delaunay", Options("cpu"))))
    interpolated = Recording(Kind.PCLE, images, mask=signals.field)
    return {recording.kind: recording for recording in (signals, interpolated, capsule)}


def _time_method(recording: Recording, method: Method, device: str) -> tuple[Array, float]:
    """Return the first frame's image, and the mean seconds for each of the following frames."""
    from napari_pcle_sr.methods.result import Result

    result = Result(recording, method.name, Options(device, scale=(method.scales or (3,))[0]))
    image, start, frame_count = result[0], time.perf_counter(), 0
    while frame_count < len(result) - 1 and time.perf_counter() - start < TIMING_SECONDS:
        frame_count += 1
        result[frame_count]
    return image, (time.perf_counter() - start) / frame_count


def _check_image(image: Array, cpu_image: Array | None) -> str:
    """Return the PSNR against `cpu_image` as text; raise `PcleError` if the image is wrong."""
    from napari_pcle_sr.quality.metrics import psnr

    if not np.isfinite(image).all() or not np.ptp(image):
        raise PcleError("The image is constant or not finite.")
    if cpu_image is None:
        return ""
    if (agreement_db := psnr(image, cpu_image, float(cpu_image.max()))) < MIN_AGREEMENT_DB:
        raise PcleError(
            f"PSNR against the CPU must be >= {MIN_AGREEMENT_DB} dB, got {agreement_db:.0f}."
        )
    return "identical" if np.isinf(agreement_db) else f"{agreement_db:.0f} dB"


def _remove_paths(message: object) -> str:
    """Return a message's first line, cut at any file path, which may contain the user's name."""
    return re.sub(
        r"(?<!\w)([A-Za-z]:\\|\\\\|/[^\s/]+/).*", "<path>", str(message).partition("\n")[0]
    )
