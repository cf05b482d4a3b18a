"""What every method stands on: genotypes, predictors, jobs, the GLM fitter and numba's policy."""
