"""`KnowledgeBase`, the cache of prepared questions, and the names that `neural/` uses."""
