"""The built-in tasks, one folder each. They import only what a user's own task can."""
