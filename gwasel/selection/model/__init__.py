"""What is believed: terms, their likelihood, the slab on their effects and the prior on models."""
