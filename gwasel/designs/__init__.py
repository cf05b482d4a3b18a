"""Simulation designs: data with a known truth."""
