"""Core rules to core rules. `passes.py` lists the passes in their order."""
