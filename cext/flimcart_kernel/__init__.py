"""The integer chain from raw shots to a score, its tables and its file formats."""

from flimcart_kernel.errors import InputError

__all__ = ["InputError"]
