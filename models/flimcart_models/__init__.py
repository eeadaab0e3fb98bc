"""Float64 reference, novelty models and their evaluation. Everything here takes arrays, not files."""

from flimcart_models.gods import GODS

__all__ = ["GODS"]
