"""The method registry, lazy results, and every built-in method."""
