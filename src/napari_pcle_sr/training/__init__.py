"""Training of the networks and dictionaries."""
