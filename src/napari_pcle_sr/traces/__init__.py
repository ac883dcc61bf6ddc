"""Intensity and ΔF/F over time, per fibre or per region."""
