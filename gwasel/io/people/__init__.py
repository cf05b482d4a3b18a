"""What is known of each sample."""
