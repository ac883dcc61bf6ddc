"""Network architectures, their loading, and tiled inference."""
