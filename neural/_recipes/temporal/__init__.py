"""The task `temporal`."""
