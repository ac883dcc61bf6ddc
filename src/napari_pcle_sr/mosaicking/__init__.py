"""Mosaics: frames of a recording, registered and blended into wide images."""
