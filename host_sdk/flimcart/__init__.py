"""Host SDK for a FLIm cart. Start with `flimcart.connect()`."""

import importlib
from typing import TYPE_CHECKING, Any

from flimcart.client.cart import Cart, connect
from flimcart.client.ports.discovery import FoundCart, discover
from flimcart.client.service import Service
from flimcart.client.share import Share
from flimcart.clock import now_ns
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
from flimcart.recording.identity import Identity
from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder
from flimcart.stream.cues import Cue, CueKind
from flimcart.stream.events import Disconnected, Event, Losses, Reconnected
from flimcart.stream.placement import Point
from flimcart.video.colour_space import ColourSpace
from flimcart_findings import Coverage, Finding, Verdict
from flimcart_protocol.codes import Ending, PointStatus, State, Step
from flimcart_protocol.messages import Background, Beam, Blinks, DyeCheck, Scan, Status, Waveforms

if TYPE_CHECKING:
    from flimcart.case.case import Case as Case
    from flimcart.case.case_finding import CaseFinding as CaseFinding
    from flimcart.case.earlier import EarlierRegion as EarlierRegion
    from flimcart.case.earlier import RegionState as RegionState
    from flimcart.case.region import OnScreen as OnScreen
    from flimcart.case.region import Region as Region
    from flimcart.case.scan_map import Mark as Mark
    from flimcart.case.scan_map import ScanMap as ScanMap
    from flimcart.case.snapshot import CaseSnapshot as CaseSnapshot
    from flimcart.case.storing.journal import recorded_case as recorded_case
    from flimcart.client.async_cart import AsyncCart as AsyncCart
    from flimcart.client.async_cart import connect_async as connect_async
    from flimcart.drawing.overlay import Overlay as Overlay
    from flimcart.drawing.style import MapType as MapType
    from flimcart.drawing.style import Palette as Palette
    from flimcart.drawing.style import Style as Style
    from flimcart.live.live_case import LiveCase as LiveCase
    from flimcart.live.live_overlay import LiveOverlay as LiveOverlay
    from flimcart.live.overlay_thread import OverlayThread as OverlayThread
    from flimcart.live.warnings import Alert as Alert
    from flimcart.live.warnings import WarningKind as WarningKind
    from flimcart.playback.recorded_case import RecordedCase as RecordedCase
    from flimcart.playback.recorded_case import replay_case as replay_case
    from flimcart.tracking.anchors import Anchors as Anchors
    from flimcart.tracking.tracker import TissueTracker as TissueTracker
    from flimcart.video.pixel_format import PixelFormat as PixelFormat
    from flimcart.video.pixel_format import to_bgr as to_bgr
    from flimcart.video.source import VideoSource as VideoSource
    from flimcart.video.stereo_scale import StereoCalibration as StereoCalibration
    from flimcart.video.stereo_scale import StereoScale as StereoScale

__all__ = [
    "AccessDenied",
    "Background",
    "Beam",
    "Blinks",
    "Cart",
    "CartAbsent",
    "CartBusy",
    "CartFault",
    "ColourSpace",
    "Coverage",
    "Cue",
    "CueKind",
    "Disconnected",
    "DyeCheck",
    "Ending",
    "Event",
    "Finding",
    "FlimcartError",
    "FoundCart",
    "Identity",
    "LinkLost",
    "Losses",
    "NoLibusb",
    "Point",
    "PointStatus",
    "Reconnected",
    "Recorder",
    "Recording",
    "RecordingError",
    "Refused",
    "Scan",
    "Service",
    "SeveralCarts",
    "Share",
    "State",
    "Status",
    "Step",
    "Verdict",
    "VersionMismatch",
    "Waveforms",
    "connect",
    "discover",
    "now_ns",
]

# Loaded on first use, so that a program that only takes points never loads OpenCV.
_LAZY = {
    "AsyncCart": "client.async_cart",
    "connect_async": "client.async_cart",
    "LiveOverlay": "live.live_overlay",
    "OverlayThread": "live.overlay_thread",
    "MapType": "drawing.style",
    "Overlay": "drawing.overlay",
    "Palette": "drawing.style",
    "Style": "drawing.style",
    "Region": "case.region",
    "Alert": "live.warnings",
    "WarningKind": "live.warnings",
    "CaseFinding": "case.case_finding",
    "EarlierRegion": "case.earlier",
    "RegionState": "case.earlier",
    "OnScreen": "case.region",
    "Mark": "case.scan_map",
    "ScanMap": "case.scan_map",
    "PixelFormat": "video.pixel_format",
    "to_bgr": "video.pixel_format",
    "recorded_case": "case.journal",
    "Case": "case.case",
    "CaseSnapshot": "case.snapshot",
    "LiveCase": "live.live_case",
    "RecordedCase": "playback.recorded_case",
    "replay_case": "playback.recorded_case",
    "Anchors": "tracking.anchors",
    "TissueTracker": "tracking.tracker",
    "VideoSource": "video.source",
    "StereoCalibration": "video.stereo_scale",
    "StereoScale": "video.stereo_scale",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
