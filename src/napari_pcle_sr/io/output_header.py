"""What a writer knows about its frames before it receives the first one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_pcle_sr.core.channels import Channels
from napari_pcle_sr.core.frames import Array


@dataclass(frozen=True, eq=False)
class OutputHeader:
    """The shape of the frames, and the only metadata that an output may hold."""

    shape: tuple[int, ...]  # (t, h, w[, c])
    dtype: np.dtype[Any]  # before quantisation
    times: Array | None = None  # start of each frame, in seconds
    pixel_size: float | None = None  # µm
    method_name: str | None = None
    channels: Channels | None = None  # None for grey, RGB and RGBA
    contrast_limits: Array | None = None  # (c, 2), if there is a last axis
