"""The least-squares problem in floats, and the integer tables made from it."""
