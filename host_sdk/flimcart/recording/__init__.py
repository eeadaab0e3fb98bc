"""Saving a case and playing it again. docs/recordings.md gives the use and the format."""
