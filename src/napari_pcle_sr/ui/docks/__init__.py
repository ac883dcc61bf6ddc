"""The dock widgets: layout and signal wiring only."""
