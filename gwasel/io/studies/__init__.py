"""Several studies: the table that lists them, and their variants on one list."""
