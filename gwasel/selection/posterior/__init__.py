"""From draws, or from every model, to PIPs, effects, sets and loci."""
