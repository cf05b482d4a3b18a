"""`qtl`. The package has another name, so that it does not hide the function."""
