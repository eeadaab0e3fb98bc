"""What the lab's carts usually do, for files that do not say."""

DEFAULT_RATE_HZ = 480.0  # of the laser
