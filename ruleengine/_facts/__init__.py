"""Tables of facts: reading and indexing."""
