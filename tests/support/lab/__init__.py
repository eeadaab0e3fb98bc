"""Simulated cohorts, and files as a lab saves them."""
