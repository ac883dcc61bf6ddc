"""Independent channels, such as fluorophores, and their composite for display."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from napari_pcle_sr.core.frames import Array

Colour = tuple[int, int, int]
MAX_NAME_LENGTH = 64
# Green and magenta come first, as they stay distinct with colour-blindness.
DEFAULT_COLOURS: tuple[Colour, ...] = (
    (0, 255, 0),
    (255, 0, 255),
    (0, 255, 255),
    (255, 255, 0),
    (255, 0, 0),
    (0, 0, 255),
)


@dataclass(frozen=True)
class Channel:
    """One index of the last axis, which is never mixed with the others.

    Parameters
    ----------
    name : str
    colour : tuple of int
        Red, green and blue, from 0 to 255, in which the channel is displayed.
    """

    name: str
    colour: Colour


Channels = tuple[Channel, ...]


def create_channels(
    channel_count: int, names: Sequence[str] = (), colours: Sequence[Colour | None] = ()
) -> Channels:
    """Create channels from a file's metadata, with defaults for what it lacks.

    Parameters
    ----------
    channel_count : int
    names : sequence of str, optional
        Shortened to one printable line. Default, and in place of a blank or repeated name:
        "Channel 1" onwards.
    colours : sequence of (red, green, blue) or None, optional
        Used only if there is a distinct one for each channel, as files often give all one default.

    Returns
    -------
    tuple of Channel
    """
    if len(names) != channel_count:
        names = [""] * channel_count
    names = ["".join(filter(str.isprintable, name))[:MAX_NAME_LENGTH].strip() for name in names]
    name_counts = Counter(names)
    visible_colours = [colour for colour in colours if colour and any(colour)]
    is_distinct = len(colours) == len(set(visible_colours)) == channel_count
    pairs = zip(names, visible_colours if is_distinct else cycle(DEFAULT_COLOURS), strict=False)
    return tuple(
        Channel(name if name and name_counts[name] == 1 else f"Channel {index + 1}", colour)
        for index, (name, colour) in enumerate(pairs)
    )


def composite_channels(
    image: Array, channels: Sequence[Channel], contrast_limits: ArrayLike = (0, 1)
) -> Array:
    """Blend channels additively in their colours.

    Parameters
    ----------
    image : array, (..., c)
    channels : sequence of Channel
    contrast_limits : array, (2,) or (c, 2), default (0, 1)
        The values shown as black and as a channel's full colour.

    Returns
    -------
    array of float32, (..., 3)
        RGB from 0 to 1.
    """
    lower, upper = np.asarray(contrast_limits, np.float32).T
    levels = (np.asarray(image, np.float32) - lower) / (upper - lower)
    colours = np.array([channel.colour for channel in channels], np.float32) / 255
    levels = np.fmax(levels, 0).clip(max=1)  # fmax maps NaN to 0
    return np.asarray(np.minimum(levels @ colours, 1))
