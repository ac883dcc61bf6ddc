"""Fibre-bundle geometry and calibration."""
