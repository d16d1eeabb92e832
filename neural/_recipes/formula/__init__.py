"""The task `formula`."""
