"""Core rules to core rules."""
