"""Single-frame methods for interpolated pCLE: a scanner's annotated, compressed images."""
