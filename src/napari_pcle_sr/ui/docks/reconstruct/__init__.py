"""The Reconstruct dock and its widgets."""
