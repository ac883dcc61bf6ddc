"""The docks' state and background tasks. Imports no Qt."""
