"""The files that hold a measured decay and its impulse response."""
