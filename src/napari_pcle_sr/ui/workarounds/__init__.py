"""Code that depends on napari's or the allocator's internals. It is a no-op if those differ."""
