"""Shapes on the tissue: the cavity's outline, a finding's footprint and edges, and the scale."""
