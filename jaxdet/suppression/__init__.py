"""Non-maximum suppression, and the post-processing built on it."""
