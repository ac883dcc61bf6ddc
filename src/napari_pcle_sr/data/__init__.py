"""Recordings, and what is derived from their frames alone."""
