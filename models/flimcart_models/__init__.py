"""Float64 reference, novelty models and their evaluation. Everything here takes arrays, not files."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flimcart_models.gods import GODS

__all__ = ["GODS"]


def __getattr__(name: str) -> Any:
    """Loads GODS on first use: scikit-learn takes a second, and most commands need none of it."""
    if name != "GODS":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from flimcart_models.gods import GODS

    return GODS
