"""How the posterior is explored. `rounds` holds the main loop."""
