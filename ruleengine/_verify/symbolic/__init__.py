"""Runs rules on unknown inputs, which gives formulas, and asks Z3 about those."""
