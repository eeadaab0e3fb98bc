"""Host SDK for a FLIm cart. Start with `flimcart.connect()`."""

import importlib
from typing import TYPE_CHECKING, Any

from flimcart.cart import Cart, connect
from flimcart.discovery import FoundCart, discover
from flimcart.errors import (
    AccessDenied,
    CartAbsent,
    CartBusy,
    CartFault,
    FlimcartError,
    LinkLost,
    NoLibusb,
    RecordingError,
    Refused,
    SeveralCarts,
    VersionMismatch,
)
from flimcart.events import Disconnected, Event, Losses, Reconnected
from flimcart.messages import Background, Beam, Blinks, Scan, Status, Waveforms
from flimcart.placement import Point
from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder

if TYPE_CHECKING:
    from flimcart.async_cart import AsyncCart as AsyncCart
    from flimcart.async_cart import connect_async as connect_async
    from flimcart.live_overlay import LiveOverlay as LiveOverlay
    from flimcart.overlay import MapType as MapType
    from flimcart.overlay import Overlay as Overlay
    from flimcart.overlay import Palette as Palette
    from flimcart.overlay import Style as Style
    from flimcart.regions import Region as Region
    from flimcart.tracking.tracker import TissueTracker as TissueTracker
    from flimcart.video_source import VideoSource as VideoSource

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
    "Recorder",
    "Recording",
    "RecordingError",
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
_LAZY = {
    "AsyncCart": "async_cart",
    "connect_async": "async_cart",
    "LiveOverlay": "live_overlay",
    "MapType": "overlay",
    "Overlay": "overlay",
    "Palette": "overlay",
    "Style": "overlay",
    "Region": "regions",
    "TissueTracker": "tracking.tracker",
    "VideoSource": "video_source",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
