"""Lossy video compression, as a scanner applies it to its exports."""

from fractions import Fraction
from typing import Any

import av
import numpy as np

from napari_pcle_sr.core.frames import Array


def round_trip_video(frames: Array, codec: str, quantiser_scale: float) -> Array:
    """Encode frames in memory, and decode them.

    Parameters
    ----------
    frames : array of uint8, (t, h, w)
    codec : {"mpeg1video", "mjpeg", "libx264"}
    quantiser_scale : float
        From 2 (finest) to 31, as in MPEG-1. For H.264 it is mapped to a rate factor.

    Returns
    -------
    array of uint8, (t, h, w)
    """
    encoder = av.CodecContext.create(codec, "w")
    assert isinstance(encoder, av.VideoCodecContext)
    encoder.height, encoder.width = frames.shape[1:]
    encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    encoder.framerate, encoder.thread_count = Fraction(25), 1
    encoder.time_base = 1 / encoder.framerate
    encoder_options: dict[str, Any]
    if codec == "libx264":
        encoder_options = {"crf": str(12 + 7 * np.log(quantiser_scale)), "preset": "veryfast"}
    else:
        encoder_options = dict.fromkeys(("qmin", "qmax"), str(round(quantiser_scale)))
    encoder.options = encoder_options
    decoder = av.CodecContext.create("h264" if codec == "libx264" else codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.thread_count = 1

    inputs = [av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "gray") for frame in frames]
    for index, frame in enumerate(inputs):
        frame.pts = index
    packets = [packet for frame in (*inputs, None) for packet in encoder.encode(frame)]
    outputs = [frame for packet in (*packets, None) for frame in decoder.decode(packet)]
    return np.stack([frame.to_ndarray(format="gray") for frame in outputs])
