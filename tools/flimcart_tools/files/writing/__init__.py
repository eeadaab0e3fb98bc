"""The one way that a command writes a file: claim its path before the work, then write it whole."""
