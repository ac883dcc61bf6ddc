"""Input size limits, checked before any allocation."""

from napari_pcle_sr.core.errors import InputError

MAX_FIBRES = 1_000_000
MAX_PIXELS = 8192 * 8192
MIN_PIXEL_SIZE_UM, MAX_PIXEL_SIZE_UM = 1e-3, 1e6  # a nanometre and a metre


def check_fibre_count(fibre_count: int) -> None:
    """Raise `InputError` if `fibre_count` exceeds `MAX_FIBRES`."""
    if fibre_count > MAX_FIBRES:
        raise InputError(f"The fibre count {fibre_count:,} is over the limit of {MAX_FIBRES:,}.")


def check_pixel_size(pixel_size: float | None) -> None:
    """Raise `InputError` if `pixel_size` is given and is implausible in micrometres."""
    if pixel_size is not None and not MIN_PIXEL_SIZE_UM <= pixel_size <= MAX_PIXEL_SIZE_UM:
        raise InputError(
            f"pixel_size is in micrometres and must be from {MIN_PIXEL_SIZE_UM} to"
            f" {MAX_PIXEL_SIZE_UM:,.0f}, got {pixel_size:g}."
        )


def check_pixel_count(height: int, width: int) -> None:
    """Raise `InputError` if a frame of this size exceeds `MAX_PIXELS`."""
    if height * width > MAX_PIXELS:
        raise InputError(f"A frame of {width} x {height} is over the limit of {MAX_PIXELS:,} px.")
