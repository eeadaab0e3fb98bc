"""Labelled scans of many patients: reading them, training on them, and judging models by them."""
