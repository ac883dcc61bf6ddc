"""The Qt-free state of the Review dock."""
