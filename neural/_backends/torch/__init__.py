"""The `torch` back end: tensor operations on any device, with no read by the host."""
