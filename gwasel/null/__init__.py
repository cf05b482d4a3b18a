"""What an outcome is tested against: covariates, and a polygenic background that also absorbs relatives."""
