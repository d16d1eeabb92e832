"""Answers queries from the probabilities in the rules, with no tensor."""
