"""Finding a cart, and talking to it."""
