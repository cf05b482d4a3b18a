"""Counts every set, and keeps those that may qualify. `job` holds the main loop."""
