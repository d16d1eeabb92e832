"""The core rules, and what their built-in functions compute."""
