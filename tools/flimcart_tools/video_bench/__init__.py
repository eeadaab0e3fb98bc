"""Measurements of the beam finder, the tracker and the overlay, behind `flimcart videobench`."""
