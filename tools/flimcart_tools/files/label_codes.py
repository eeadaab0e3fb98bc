"""A point's label as an array holds it."""

UNLABELLED, HEALTHY, CANCER = -1, 0, 1
