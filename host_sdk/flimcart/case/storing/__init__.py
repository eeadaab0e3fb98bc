"""A case as notes in a recording: how it is written as it grows, and read back."""
