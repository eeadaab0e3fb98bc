"""The USB link to the host."""
