"""Trains the model that runs on the box, and the rule for its findings."""
