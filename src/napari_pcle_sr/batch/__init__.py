"""Conversion of many recordings, with resuming, locally or on a cluster."""
