"""Control of napari's layers and canvas."""
