"""Making, rendering and labelling recordings."""
