"""Whether two traits share a causal variant."""
