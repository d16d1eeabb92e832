"""The task `kinship`."""
