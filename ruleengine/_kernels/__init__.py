"""The tuned loops, compiled by Numba."""
