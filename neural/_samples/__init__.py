"""Training and predicting on a user's own table, with no Python."""
