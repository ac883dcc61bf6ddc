from fractions import Fraction

import av
import numpy as np
import pytest

from napari_pcle_sr import Kind, Recording
from napari_pcle_sr.fibre.layouts import generate_layout


@pytest.fixture(scope="session")
def fibre_recording():
    """Five frames of 150 fibres, on a grid of 48 pixels."""
    bundle = generate_layout(150, 48)
    signals = np.random.default_rng(0).random((5, len(bundle)), np.float32)
    return Recording(Kind.SIGNALS, signals, layout=bundle)


@pytest.fixture
def encode_video(tmp_path):
    """Write frames as a video, as another program would."""

    def encode_video(
        name,
        frames,
        codec="libx264",
        pixel_format="yuv420p",
        *,
        ticks=None,
        rotation=0,
        flips=(),
        **options,
    ):
        input_formats = {("uint8", 3): "gray", ("uint16", 3): "gray16le", ("uint8", 4): "rgb24"}
        path, (height, width) = tmp_path / name, frames.shape[1:3]
        with av.open(path, "w") as file:
            stream = file.add_stream(
                codec, 25, options, height=height, width=width, pix_fmt=pixel_format
            )
            if rotation or flips:
                stream.set_display_rotation(rotation, *flips)
            for tick, image in zip(range(len(frames)) if ticks is None else ticks, frames):  # noqa: B905
                frame = av.VideoFrame.from_ndarray(
                    image, input_formats[frames.dtype.name, frames.ndim]
                )
                frame.pts, frame.time_base = int(tick), Fraction(1, 25)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return path

    return encode_video
