"""Synthetic recordings with a known reference."""
