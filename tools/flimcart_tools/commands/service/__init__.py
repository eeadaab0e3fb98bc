"""Commands that set up and service a cart."""
