"""Explains why an atom does not hold, in the terms in which its rules were written."""
