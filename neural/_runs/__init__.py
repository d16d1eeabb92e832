"""A run after training: loads it, and answers a table with it."""
