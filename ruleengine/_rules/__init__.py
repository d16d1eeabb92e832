"""Stage 2: syntax trees to typed rules, with every error that needs no grounding."""
