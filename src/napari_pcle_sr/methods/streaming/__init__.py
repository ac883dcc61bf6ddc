"""Causal reconstruction of frames that arrive one at a time."""

from napari_pcle_sr.methods.streaming.history import HISTORY_FRAMES
from napari_pcle_sr.methods.streaming.reconstructor import StreamReconstructor

__all__ = ["HISTORY_FRAMES", "StreamReconstructor"]
