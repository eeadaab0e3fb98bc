"""Host SDK for a FLIm cart. Start with `flimcart.connect()`."""

import importlib
from typing import TYPE_CHECKING, Any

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
    from flimcart.client.cart import Cart, connect
    from flimcart.client.ports.discovery import FoundCart, discover
    from flimcart.client.service import Service
    from flimcart.client.share import Share
    from flimcart.clock import now_ns
    from flimcart.drawing.overlay import Overlay as Overlay
    from flimcart.drawing.style import MapType as MapType
    from flimcart.drawing.style import Palette as Palette
    from flimcart.drawing.style import Style as Style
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
    from flimcart.live.live_case import LiveCase as LiveCase
    from flimcart.live.live_overlay import LiveOverlay as LiveOverlay
    from flimcart.live.overlay_thread import OverlayThread as OverlayThread
    from flimcart.live.warnings import Alert as Alert
    from flimcart.live.warnings import WarningKind as WarningKind
    from flimcart.playback.recorded_case import RecordedCase as RecordedCase
    from flimcart.playback.recorded_case import replay_case as replay_case
    from flimcart.recording.identity import Identity
    from flimcart.recording.reader import Recording
    from flimcart.recording.recorder import Recorder
    from flimcart.stream.cues import Cue, CueKind
    from flimcart.stream.events import Disconnected, Event, Losses, Reconnected
    from flimcart.stream.placement import Point
    from flimcart.tracking.anchors import Anchors as Anchors
    from flimcart.tracking.tracker import TissueTracker as TissueTracker
    from flimcart.video.colour_space import ColourSpace
    from flimcart.video.pixel_format import PixelFormat as PixelFormat
    from flimcart.video.pixel_format import to_bgr as to_bgr
    from flimcart.video.source import VideoSource as VideoSource
    from flimcart.video.stereo_scale import StereoCalibration as StereoCalibration
    from flimcart.video.stereo_scale import StereoScale as StereoScale
    from flimcart_findings import Coverage, Finding, Verdict
    from flimcart_protocol.codes import Ending, PointStatus, State, Step
    from flimcart_protocol.messages import Background, Beam, Blinks, DyeCheck, Scan, Status, Waveforms

# The names that need no OpenCV.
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

# Each name's module is loaded on first use. So a program that only takes points never loads OpenCV,
# and one that only reads a file never loads the client.
_LAZY = {
    "Case": "flimcart.case.case",
    "CaseFinding": "flimcart.case.case_finding",
    "EarlierRegion": "flimcart.case.earlier",
    "RegionState": "flimcart.case.earlier",
    "OnScreen": "flimcart.case.region",
    "Region": "flimcart.case.region",
    "Mark": "flimcart.case.scan_map",
    "ScanMap": "flimcart.case.scan_map",
    "CaseSnapshot": "flimcart.case.snapshot",
    "recorded_case": "flimcart.case.storing.journal",
    "AsyncCart": "flimcart.client.async_cart",
    "connect_async": "flimcart.client.async_cart",
    "Cart": "flimcart.client.cart",
    "connect": "flimcart.client.cart",
    "FoundCart": "flimcart.client.ports.discovery",
    "discover": "flimcart.client.ports.discovery",
    "Service": "flimcart.client.service",
    "Share": "flimcart.client.share",
    "now_ns": "flimcart.clock",
    "Overlay": "flimcart.drawing.overlay",
    "MapType": "flimcart.drawing.style",
    "Palette": "flimcart.drawing.style",
    "Style": "flimcart.drawing.style",
    "AccessDenied": "flimcart.errors",
    "CartAbsent": "flimcart.errors",
    "CartBusy": "flimcart.errors",
    "CartFault": "flimcart.errors",
    "FlimcartError": "flimcart.errors",
    "LinkLost": "flimcart.errors",
    "NoLibusb": "flimcart.errors",
    "RecordingError": "flimcart.errors",
    "Refused": "flimcart.errors",
    "SeveralCarts": "flimcart.errors",
    "VersionMismatch": "flimcart.errors",
    "LiveCase": "flimcart.live.live_case",
    "LiveOverlay": "flimcart.live.live_overlay",
    "OverlayThread": "flimcart.live.overlay_thread",
    "Alert": "flimcart.live.warnings",
    "WarningKind": "flimcart.live.warnings",
    "RecordedCase": "flimcart.playback.recorded_case",
    "replay_case": "flimcart.playback.recorded_case",
    "Identity": "flimcart.recording.identity",
    "Recording": "flimcart.recording.reader",
    "Recorder": "flimcart.recording.recorder",
    "Cue": "flimcart.stream.cues",
    "CueKind": "flimcart.stream.cues",
    "Disconnected": "flimcart.stream.events",
    "Event": "flimcart.stream.events",
    "Losses": "flimcart.stream.events",
    "Reconnected": "flimcart.stream.events",
    "Point": "flimcart.stream.placement",
    "Anchors": "flimcart.tracking.anchors",
    "TissueTracker": "flimcart.tracking.tracker",
    "ColourSpace": "flimcart.video.colour_space",
    "PixelFormat": "flimcart.video.pixel_format",
    "to_bgr": "flimcart.video.pixel_format",
    "VideoSource": "flimcart.video.source",
    "StereoCalibration": "flimcart.video.stereo_scale",
    "StereoScale": "flimcart.video.stereo_scale",
    "Coverage": "flimcart_findings",
    "Finding": "flimcart_findings",
    "Verdict": "flimcart_findings",
    "Ending": "flimcart_protocol.codes",
    "PointStatus": "flimcart_protocol.codes",
    "State": "flimcart_protocol.codes",
    "Step": "flimcart_protocol.codes",
    "Background": "flimcart_protocol.messages",
    "Beam": "flimcart_protocol.messages",
    "Blinks": "flimcart_protocol.messages",
    "DyeCheck": "flimcart_protocol.messages",
    "Scan": "flimcart_protocol.messages",
    "Status": "flimcart_protocol.messages",
    "Waveforms": "flimcart_protocol.messages",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = getattr(importlib.import_module(_LAZY[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
