"""TIFF files: plain, ImageJ hyperstacks and OME-TIFF."""

from napari_pcle_sr.io.formats.tiff.reader import open_tiff
from napari_pcle_sr.io.formats.tiff.writer import write_imagej_tiff, write_ome_tiff

__all__ = ["open_tiff", "write_imagej_tiff", "write_ome_tiff"]
