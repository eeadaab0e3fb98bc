"""Joins a cart's events to the host's video, frame by frame."""
