"""Firmware of the cart's embedded Linux box."""
