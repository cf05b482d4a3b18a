"""What is known of each variant."""
