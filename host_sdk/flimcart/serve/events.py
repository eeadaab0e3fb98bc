"""What `flimcart serve` writes to its parent: one JSON object a line, whose `type` names the event."""

import dataclasses
import json
import math
from typing import Any

import numpy as np

from flimcart.live.warnings import WarningKind
from flimcart.serve.case_events import Case, Finding
from flimcart.stream.cues import Cue
from flimcart.stream.events import Disconnected, Losses, Reconnected
from flimcart.stream.placement import Point
from flimcart_protocol import codec
from flimcart_protocol.codes import Step
from flimcart_protocol.messages import Beam, Blinks, Message, Scan, Status, Welcome

VERSION = 1  # it rises only for a change that would break a parent


class Ready(Message):
    """The first line."""

    version: int
    host_ns: int  # now, on the clock of every `host_ns`: CLOCK_MONOTONIC on Linux
    cart: Welcome
    share_url: str | None  # for watchers, with --share


class Reply(Message):
    """A command was carried out if `error` is null. One that could not be read has the `id` 0."""

    id: int
    error: str | None = None  # the cart's own code, or bad_command, busy, fault, link_lost or failed
    detail: str = ""
    remedy: tuple[Step, ...] = ()  # the commands that put it right
    status: Status | None = None


class Video(Message):
    """The shared memory: map `total_bytes` of the file at `path`, for reading and writing."""

    id: int
    path: str  # it is removed once the first frame has come
    total_bytes: int
    frame_bytes: int
    frame_offsets: tuple[int, ...]  # of each slot; all are yours at first
    layer_bytes: int
    layer_offsets: tuple[int, ...]  # none is yours until a `layer` names it
    layer_width: int
    layer_height: int


class FrameDone(Message):
    """This slot is yours again."""

    slot: int
    skipped: str | None  # why its frame was not used: overtaken (by a newer one), torn or busy


class Alert(Message):
    kind: WarningKind
    text: str


class Layer(Message):
    """This slot holds a whole layer, and is yours until you release it."""

    slot: int
    frame_host_ns: int | None  # of the frame that it was drawn for; null once the frames have stopped
    expires_host_ns: int | None  # never show it after this; null if it holds only a warning
    status_line: str
    warnings: tuple[Alert, ...]  # the most serious first


class Placed(Message):
    scan: int
    index: int
    xy_px: tuple[float, ...]  # in this frame; null while the probe hides that tissue


class Progress(Message):
    """After each frame that was used."""

    frame_host_ns: int
    points: int  # of the latest map, placed or not
    unplaced: int
    uncalled: int
    waiting: int  # for their frames
    finished: bool  # the scan has ended, and all its points are on the map
    unrecorded: bool  # a new case would lose points or marks
    recording_error: str | None  # why the recording has stopped, as on a full disk; the scan goes on
    shown_share: float  # of the map, on this frame
    placed: tuple[Placed, ...]  # the points that joined the map with this frame
    beam_px: tuple[float, ...] | None
    video_delay_ns: int | None
    frames_skipped: int  # of all that you sent
    layers_skipped: int  # for want of a free slot
    losses: Losses


class Ended(Message):
    """The last line. The cart has been told to stop, and any recording is closed."""

    error: str | None


FROM_THE_CART = (Point, Beam, Blinks, Scan, Status, Cue, Disconnected, Reconnected)
EVENTS = (Ready, Reply, Video, FrameDone, Layer, Progress, Finding, Case, Ended, *FROM_THE_CART)


def encode(event: object) -> bytes:
    """An event's line, with its newline."""
    fields = {"type": codec.type_name(type(event)), **_plain(event)}
    return json.dumps(fields, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def _plain(value: Any) -> Any:
    """A value as JSON can hold it. It has no NaN, so what could not be measured is null."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if dataclasses.is_dataclass(value):
        return {name: _plain(field) for name, field in vars(value).items()}
    return value
