"""The Reader study dock and its widgets."""
