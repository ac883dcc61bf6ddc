"""Single-frame methods for fibre signals."""
