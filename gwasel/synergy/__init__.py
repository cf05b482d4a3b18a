"""The exhaustive interaction scan."""
