"""Simulated patients: as arrays, as raw lab files, or as an archive of results."""
