"""Executes a Job: on threads, as one part of an array job or on Dask, with checkpoints."""
