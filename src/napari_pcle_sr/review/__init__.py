"""Reading a recording: its findings file, worklists, and what a review exports."""
