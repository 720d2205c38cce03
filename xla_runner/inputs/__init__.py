"""Generated arguments, and how much of a module they exercise."""
