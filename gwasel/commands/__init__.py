"""The commands: flags in, a call to the API, and an exit status out."""
