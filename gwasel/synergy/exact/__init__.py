"""Tests and effects of chosen sets. `models` is the way in."""
