"""From shots to measurements."""
