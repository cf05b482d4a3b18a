"""`bmu` and `ibmu`: from options to a study, and from its posterior to tables."""
