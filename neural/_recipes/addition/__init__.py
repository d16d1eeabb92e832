"""The task `addition`."""
