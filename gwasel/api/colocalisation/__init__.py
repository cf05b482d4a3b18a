"""`coloc`."""
