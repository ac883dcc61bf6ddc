"""Image operations that are independent of recordings and methods."""
