"""Finding a cart's port, and moving bytes through it."""
