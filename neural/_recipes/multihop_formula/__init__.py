"""The task `multihop-formula`."""
