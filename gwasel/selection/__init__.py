"""Bayesian selection among all variants jointly."""
