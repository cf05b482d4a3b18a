"""From people, summary statistics or traits to blocks."""
