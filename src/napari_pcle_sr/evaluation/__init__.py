"""Comparisons of methods on one recording, with their scores and provenance."""
