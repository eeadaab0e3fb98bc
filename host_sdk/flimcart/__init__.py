"""Host SDK for a FLIm cart."""
