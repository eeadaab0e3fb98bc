"""Labelled scans of many patients: reading them, simulating them, and reporting on them."""
