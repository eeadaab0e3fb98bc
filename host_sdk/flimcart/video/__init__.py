"""The host's video."""
