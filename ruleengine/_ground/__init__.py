"""A Question to a ground program, and proofs read from it."""
