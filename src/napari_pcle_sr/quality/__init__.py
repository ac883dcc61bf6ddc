"""Image quality metrics, with a reference and without one."""
