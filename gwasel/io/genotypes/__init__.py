"""Genotypes in every format, behind one `Study`."""
