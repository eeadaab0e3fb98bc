"""Commands that measure this software."""
