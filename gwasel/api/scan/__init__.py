"""`synergy-scan`: from options to a search, and from its sets to tables."""
