"""What is needed to reproduce a comparison. It contains no file name, so it can be shared."""

from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version

from napari_pcle_sr.data.selection import select_frames_evenly
from napari_pcle_sr.evaluation.comparison import Comparison
from napari_pcle_sr.weights import weights_path

LIBRARY_NAMES = ("napari-pcle-sr", "numpy", "scipy", "torch", "av")


def get_library_versions() -> dict[str, str]:
    """Return the installed version of each library that affects the results."""
    return {name: version(name) for name in LIBRARY_NAMES}


def compute_weights_hash(comparison: Comparison, name: str) -> str:
    """Return the SHA-256 of the weights file of the method `name`; empty if it has none."""
    result = comparison.get_result(name)
    if not result.method.has_weights:
        return ""
    return sha256(weights_path(result.method.key, result.options.weights).read_bytes()).hexdigest()


def describe_settings(comparison: Comparison, frame_indices: Sequence[int] = ()) -> dict[str, str]:
    """Return the recording's measured and overridden settings as text, by heading.

    The number of frames that a method used is given for up to three of `frame_indices`.
    """
    recording = comparison.recording
    height, width = comparison.shape
    pixel_size = comparison.pixel_size
    is_mask_given = recording.mask is not None and not comparison.is_self_test
    lower, upper = comparison.contrast_limits
    settings = {
        "Data": recording.kind.label,
        "Frames in the recording": f"{len(recording):,}",
        **recording.modality.describe_settings(
            recording, comparison.scale, is_mask_given=is_mask_given
        ),
        "Size of a result": f"{width} x {height} px",
        "Pixel size": f"{pixel_size:.4g} µm" if pixel_size else "unknown",
        "Contrast limits": f"{lower:.6g} and {upper:.6g}, in every image",
    }
    settings |= {name.title(): str(value) for name, value in (recording.selection or {}).items()}
    if recording.channels:
        settings["Contrast limits"] = "; ".join(
            f"{channel.name} (#{bytes(channel.colour).hex()}): {low:.6g} and {high:.6g}"
            for channel, (low, high) in zip(
                recording.channels, recording.channel_limits, strict=True
            )
        )
    settings["Strength"] = f"{comparison.options.strength:.0%}"
    if comparison.references is not None:
        settings["Peak value in PSNR and SSIM"] = f"{comparison.data_range:.6g}"
    methods = [comparison.get_result(name).method for name in comparison.methods]
    if names := ", ".join(method.name for method in methods if method.removes_pattern):
        reason = "none found" if recording.remove_pattern else "switched off"
        settings["Fixed pattern"] = (
            f"removed by {names}" if recording.fixed_pattern else f"not removed: {reason}"
        )
    indices = [frame_indices[i] for i in select_frames_evenly(len(frame_indices), 3)]
    for name in (method.name for method in methods if method.has_support_map and indices):
        supports = (comparison.get_result(name).support(i)[comparison.field] for i in indices)
        settings[f"Frames used by {name}, per pixel"] = ", ".join(
            f"{support.mean():.1f} in frame {index}"
            for index, support in zip(indices, supports, strict=True)
        )
    for name in comparison.methods:
        for parameter, value in comparison.get_method_options(name).parameters.items():
            # Any other value could be a path, and so identify a patient.
            is_shareable = isinstance(value, int | float)
            settings[f"{name}.{parameter}"] = str(value) if is_shareable else "set, but not shown"
    return settings
