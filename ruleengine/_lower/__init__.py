"""Syntax trees to core rules, with every error that needs no grounding."""
