"""Trains the rule by which a scan gets its finding."""
