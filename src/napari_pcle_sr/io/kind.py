"""Inference of the kind of a recording's images, from evidence inside the field of view."""

import numpy as np
from scipy import fft

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.frames import Array, Frames, has_colour, to_grey
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.fibre.cores import has_core_pattern, measure_pitch
from napari_pcle_sr.imaging.fov import detect_fov
from napari_pcle_sr.imaging.fov_shape import find_outline_points, fit_fov_shape
from napari_pcle_sr.imaging.surround import sample_informative_frames

MAX_TILE_COUNT = 16
MIN_INNER_RATIO, MIN_OUTER_RATIO = 2, 4  # power at the core frequency, over that below and above it
MIN_CORE_MODULATION = 0.01  # the amplitude of the core pattern, over the mean intensity
MIN_SATURATION = 0.08  # of a coloured pixel
MIN_COLOURED_FRACTION = 0.25  # of a coloured frame's bright pixels; allows for an annotation
MIN_CUT_FRACTION = 0.04  # of a disc's radius
MAX_MINORITY_FRACTION = 0.34  # of the frames that may contradict the others


def infer_kind(frames: Frames, is_rgb: bool = True) -> Kind:
    """Classify images from frames spread over the recording, without title cards and fades.

    Parameters
    ----------
    frames : (t, h, w[, c]) frames
    is_rgb : bool, default True
        False if the channels are dyes, whose colours are no evidence.

    Returns
    -------
    Kind
        `RAW` with a lattice of cores; `CAPSULE` with natural colour or a capsule's field of view;
        `PCLE` if grey, or in the single colour of a look-up table.

    Raises
    ------
    InputError
        If the frames contradict each other, or the outline of grey frames fits both kinds.
    """
    samples = sample_informative_frames(frames)
    if _has_cores_in_most_frames(samples):
        return Kind.RAW
    if not is_rgb:
        return Kind.PCLE
    fov_mask = detect_fov(samples)
    if has_colour(samples.shape, 3):
        votes = [_has_natural_colour(_average_blocks(frame, fov_mask)) for frame in samples]
        if np.mean(votes) > 1 - MAX_MINORITY_FRACTION:
            return Kind.CAPSULE
        if np.mean(votes) > MAX_MINORITY_FRACTION:
            raise InputError(
                "Some frames are in colour and others grey; set kind (--kind) to 'capsule' or"
                " 'pcle'."
            )
    return _classify_outline(fov_mask)


def _has_cores_in_most_frames(samples: Array) -> bool:
    """Vote among three frames, and stop once two agree."""
    votes: list[bool] = []
    for index in dict.fromkeys((len(samples) // 2, 0, len(samples) - 1)):
        votes.append(has_core_lattice(samples[index]))
        if votes.count(votes[-1]) == 2:
            return votes[-1]
    return any(votes)


def has_core_lattice(image: Array) -> bool:
    """Test an image, (h, w[, c]), for a spectral ring in three directions in its detailed tiles.

    A drawn ring or text gives such a spectrum in a few tiles only, and interlacing and dithering
    have more power near the Nyquist frequency.
    """
    image = np.nan_to_num(to_grey(image), posinf=0, neginf=0)
    if not has_core_pattern(image) or (pitch := measure_pitch(image)) is None:
        return False
    size = min(max(fft.next_fast_len(round(10 * pitch)), 48), *image.shape)
    row_count, column_count = image.shape[0] // size, image.shape[1] // size
    top, left = (length % size // 2 for length in image.shape)
    tiles = image[top : top + row_count * size, left : left + column_count * size]
    tiles = (
        tiles.reshape(row_count, size, column_count, size).swapaxes(1, 2).reshape(-1, size, size)
    )
    # Rank by fine detail, so that neither a plain surround nor an unlit area is chosen.
    detail = np.abs(np.diff(tiles[:, ::4], axis=2)).mean((1, 2))
    tiles = tiles[np.argsort(-detail)[: np.clip(len(tiles) // 4, 1, MAX_TILE_COUNT)]]
    means, window = tiles.mean((1, 2), keepdims=True), np.outer(*[np.hanning(size)] * 2)
    power = np.abs(fft.rfft2((tiles - means) * window)) ** 2 / (window**2).sum()
    rows, columns = np.meshgrid(fft.fftfreq(size), fft.rfftfreq(size), indexing="ij")
    frequencies = np.hypot(rows, columns)
    radii = frequencies * pitch * np.sqrt(3) / 2  # 1 on the ring
    is_ring = np.abs(radii - 1) < 0.17
    sectors = (np.arctan2(rows, columns) / np.pi * 6 + 0.5) // 1 % 6
    sector_power = [power[:, is_ring & (sectors == index)].mean(1) for index in range(6)]
    ring_power = np.sort(sector_power, axis=0)[-3]
    inner_power = power[:, np.abs(radii - 0.62) < 0.1].mean(1)
    outer_power = power[:, (radii > 1.2) & (frequencies > 0.4)].mean(1)
    comb_power = power[:, (np.abs(rows) > 0.47) & (columns < 0.25)].mean(1)
    modulation = np.sqrt(ring_power * is_ring.mean()) / (np.abs(means.ravel()) + 1e-30)
    has_ring = (ring_power > MIN_INNER_RATIO * inner_power) & (
        ring_power > MIN_OUTER_RATIO * outer_power
    )
    has_ring &= ring_power > comb_power
    return bool(np.mean(has_ring & (modulation > MIN_CORE_MODULATION)) >= 0.5)


def _average_blocks(frame: Array, fov_mask: Array) -> Array:
    """Average a grid of 4 x 4 blocks in the field of view to RGB pixels, which undoes dithering."""
    stride = max(min(fov_mask.shape) // 32, 1)
    rows, columns = stride * np.array(np.nonzero(fov_mask[::stride, ::stride]))[..., None]
    row_offsets, column_offsets = np.divmod(np.arange(16), 4)
    rows = np.minimum(rows + row_offsets, frame.shape[0] - 1)
    columns = np.minimum(columns + column_offsets, frame.shape[1] - 1)
    return np.asarray(frame[rows, columns, :3].mean(1, dtype=float))


def _has_natural_colour(pixels: Array) -> bool:
    """Test RGB pixels, (n, 3), for colour that is not the single hue of a look-up table."""
    brightness = pixels.max(1)
    pixels = pixels[brightness >= brightness.mean(dtype=float)]
    if np.mean(np.ptp(pixels, axis=1) > MIN_SATURATION * pixels.max(1)) < MIN_COLOURED_FRACTION:
        return False
    red, green, blue = pixels.mean(0)
    is_green, is_blue = green > 2 * max(red, blue), red < 0.1 * blue
    is_magenta = green < 0.1 * min(red, blue)
    return not (is_green or is_blue or is_magenta)


def _classify_outline(fov_mask: Array) -> Kind:
    """Classify grey frames by their field of view: a bundle is round, and a camera's sensor not."""
    shape = fit_fov_shape(find_outline_points(fov_mask))
    if shape.inlier_fraction < 0.9:
        return Kind.PCLE
    if shape.circle is None:
        return Kind.CAPSULE if shape.is_octagon else Kind.PCLE
    if shape.edges.keys() >= {0, 2, 4, 6}:
        return Kind.CAPSULE
    *centre, radius = shape.circle
    for position, length in zip(centre, fov_mask.shape, strict=True):
        if max(position, length - position) < (1 - MIN_CUT_FRACTION) * radius:
            raise InputError(
                "The frames are grey and show a cropped disc, which could be capsule frames or"
                " interpolated pCLE; set kind (--kind) to 'capsule' or 'pcle'."
            )
    return Kind.PCLE
