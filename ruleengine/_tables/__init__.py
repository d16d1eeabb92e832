"""Reads and writes tables, as typed columns."""
