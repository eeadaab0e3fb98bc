"""Readers for the files that the Marcu lab's carts and MATLAB tool write."""
