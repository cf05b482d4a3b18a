"""Association results, as the common programs and biobanks write them."""
