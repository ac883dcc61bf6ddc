"""Live acquisition: sources of frames, their reconstruction as they arrive, and recording."""
