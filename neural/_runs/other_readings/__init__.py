"""After training: whether right answers could come from wrong concepts."""
