"""Readers of data sets and of picture files."""
