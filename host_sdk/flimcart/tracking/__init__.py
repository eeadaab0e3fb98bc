"""Motion correction. `tracker.TissueTracker` is the way in."""
