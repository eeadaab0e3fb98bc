"""Commands that analyse and train, in a lab."""
