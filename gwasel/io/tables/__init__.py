"""Users' tables, and what their cells mean."""
