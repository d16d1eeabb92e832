"""The back ends, which evaluate circuits on tensors."""
