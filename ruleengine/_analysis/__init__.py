"""Facts about core rules, each computed once."""
