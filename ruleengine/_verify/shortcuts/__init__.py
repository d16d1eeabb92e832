"""Reasoning shortcuts: ways to misread the inputs that leave every answer right."""
