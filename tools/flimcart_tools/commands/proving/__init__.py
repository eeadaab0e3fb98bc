"""Commands that prove a cart on the bench."""
