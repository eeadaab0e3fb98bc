"""Host SDK for a FLIm cart. Start with `flimcart.connect()`."""

import importlib
from typing import TYPE_CHECKING, Any

from flimcart.cart import Cart, Disconnected, Event, Losses, Reconnected, connect
from flimcart.discovery import FoundCart, discover
from flimcart.errors import (
    AccessDenied,
    CartAbsent,
    CartBusy,
    CartFault,
    FlimcartError,
    LinkLost,
    NoLibusb,
    Refused,
    SeveralCarts,
    VersionMismatch,
)
from flimcart.messages import Background, Beam, Blinks, Scan, Status, Waveforms
from flimcart.placement import Point

if TYPE_CHECKING:
    from flimcart.overlay import Overlay as Overlay

__all__ = [
    "AccessDenied",
    "Background",
    "Beam",
    "Blinks",
    "Cart",
    "CartAbsent",
    "CartBusy",
    "CartFault",
    "Disconnected",
    "Event",
    "FlimcartError",
    "FoundCart",
    "LinkLost",
    "Losses",
    "NoLibusb",
    "Point",
    "Reconnected",
    "Refused",
    "Scan",
    "SeveralCarts",
    "Status",
    "VersionMismatch",
    "Waveforms",
    "connect",
    "discover",
]

# Loaded on first use, so that a program that only takes points never loads OpenCV.
_LAZY = {"Overlay": "overlay"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
