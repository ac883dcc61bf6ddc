"""Errors, frame sequences, devices, progress, caches and atomic writes. Imports no other layer."""
