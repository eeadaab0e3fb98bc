"""When the lasers may be on, and keeping their controllers so."""
