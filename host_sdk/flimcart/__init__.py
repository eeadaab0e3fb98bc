"""Host SDK for a FLIm cart. Start with `flimcart.connect()`."""

import importlib
from typing import TYPE_CHECKING, Any

from flimcart.client.cart import Cart, connect
from flimcart.client.discovery import FoundCart, discover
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
from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder
from flimcart.stream.events import Disconnected, Event, Losses, Reconnected
from flimcart.stream.placement import Point
from flimcart_protocol.messages import Background, Beam, Blinks, Scan, Status, Waveforms

if TYPE_CHECKING:
    from flimcart.client.async_cart import AsyncCart as AsyncCart
    from flimcart.client.async_cart import connect_async as connect_async
    from flimcart.drawing.overlay import MapType as MapType
    from flimcart.drawing.overlay import Overlay as Overlay
    from flimcart.drawing.overlay import Palette as Palette
    from flimcart.drawing.overlay import Style as Style
    from flimcart.live.live_overlay import LiveOverlay as LiveOverlay
    from flimcart.mapping.regions import Region as Region
    from flimcart.tracking.tracker import TissueTracker as TissueTracker
    from flimcart.video.source import VideoSource as VideoSource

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
    "AsyncCart": "client.async_cart",
    "connect_async": "client.async_cart",
    "LiveOverlay": "live.live_overlay",
    "MapType": "drawing.overlay",
    "Overlay": "drawing.overlay",
    "Palette": "drawing.overlay",
    "Style": "drawing.overlay",
    "Region": "mapping.regions",
    "TissueTracker": "tracking.tracker",
    "VideoSource": "video.source",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
