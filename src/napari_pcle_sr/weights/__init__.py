"""The weights file format, and the shipped weights."""

from napari_pcle_sr.weights.storage import Weights, load_weights, read_weights, weights_path

__all__ = ["Weights", "load_weights", "read_weights", "weights_path"]
