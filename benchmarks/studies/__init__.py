"""Simulation studies, run through gwasel's Python API."""
