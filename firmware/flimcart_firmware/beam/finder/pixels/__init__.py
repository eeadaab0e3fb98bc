"""The compiled measurements of the pixels round a spot."""
