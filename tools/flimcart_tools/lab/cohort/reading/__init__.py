"""Reads and checks a cohort: its list, the scans that the list names, and their labels."""
