"""Training images, and the random samples generated from them."""
