"""Painting the map and its captions."""
