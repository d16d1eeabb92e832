"""Variable order, SDDs, circuits and their file format."""
