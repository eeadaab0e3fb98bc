"""`flimcartd --benchmark`: whether this board is fast enough, by a simulated scan through the real loop."""
