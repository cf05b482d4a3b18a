"""The published sampler and estimator."""
