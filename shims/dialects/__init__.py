"""One folder for each wire format, with the same file names in each. None imports another."""
