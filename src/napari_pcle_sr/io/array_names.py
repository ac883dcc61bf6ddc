"""The lower-case names by which the arrays in a file are recognised."""

SIGNAL_NAMES = ("signals", "signal")
DATA_NAMES = (*SIGNAL_NAMES, "values", "intensities", "intensity", "data", "frames")
POSITION_NAMES = ("positions", "xy", "position", "pos")
METADATA_NAMES = {*POSITION_NAMES, "x", "y", "row", "col", "unit", "shape", "reference", "times"}
METADATA_NAMES |= {"pixel_size", "pcle_version", "channel_colours"}
