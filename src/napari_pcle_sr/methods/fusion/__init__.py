"""Multi-frame fusion: optical flow, robustness weighting and merging of neighbouring frames."""

WINDOW_LENGTH = 13  # frames per fusion window, including the target frame
