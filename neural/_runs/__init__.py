"""A run as a folder: trains it, restores it, predicts with it, scores it and reports on it."""
