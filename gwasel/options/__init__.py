"""Every command's options, declared once for the command line, config files and the Python API."""
