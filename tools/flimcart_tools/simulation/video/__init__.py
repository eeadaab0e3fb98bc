"""Simulated footage and aiming beams, with known motion."""
