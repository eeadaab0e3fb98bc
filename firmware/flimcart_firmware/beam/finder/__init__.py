"""Finds the spots that look like the aiming beam in each frame, and follows them."""
