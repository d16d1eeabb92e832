"""The stored formats and their migrations."""
