"""The engine's interface to `ruleengine.neural`, which imports no other private module.

Each module offers one subject, and `tests/test_layers.py` says which folders may use it.
"""
