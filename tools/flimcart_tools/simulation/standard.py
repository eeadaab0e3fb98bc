"""The dye that a simulated cart is proved on."""

STANDARD_NS = 4.56  # coumarin 153 in ethanol
