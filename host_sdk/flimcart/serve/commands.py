"""What a parent may write to `flimcart serve`: one JSON object a line, whose `type` names the command."""

import dataclasses
import json
import math
from typing import Any, Literal

from flimcart.drawing.style import MapType, Palette
from flimcart.video.pixel_format import PixelFormat
from flimcart_protocol import codec
from flimcart_protocol.messages import Context, Message

MAX_LINE_BYTES = 1 << 16


class Command(Message):
    """Its `reply` has the same `id`."""

    id: int = 0


# The cart. These are carried out in order, one at a time; but a stop is obeyed as soon as it is read.


class Stop(Command):
    """Stop any emission, and withdraw every earlier command that would fire. Never refused."""


class CaptureBackground(Command):
    """Fire the lasers, with the probe in the air."""


class Check(Command):
    """Fire the lasers, with the probe on a dye. The result is in the reply's `status.check`."""

    dye_ns: tuple[float, ...] = ()  # one lifetime, one for each channel, or none for the box's own


class StartScan(Command):
    """Fire the lasers until a stop. Answered when emission begins."""

    context: Context = "cavity"
    resume: bool = False  # carry on with the last scan's map
    site: str | None = None  # one of `status.sites`, for that anatomical site's healthy tissue


class ProbeMoved(Command):
    """The operator's word that the probe is on fresh tissue, after `dose_limit`."""


class ResetFault(Command):
    """Clear a latched fault. No laser comes on."""


class NewCase(Command):
    """Begin the next patient. It drops the maps and marks, and ends the recording."""


class Record(Command):
    """Save the case and its frames from now on, in a file that does not yet exist."""

    path: str
    raw: bool = True  # keep the raw shots, so that it can be scored again
    all_frames: bool = False  # keep idle video too, with whatever a withdrawn scope shows


class Identify(Command):
    """Say who the case is of. It goes into the recording, and nowhere else."""

    patient_id: str = ""
    accession_number: str = ""
    site: str = ""
    side: str = ""  # left, right, midline or bilateral
    operator: str = ""


class StopRecording(Command):
    """Answered when the file is whole."""


# The video


class OpenVideo(Command):
    """Make the shared memory, in place of any earlier. A `video` event describes it, before the reply."""

    width: int
    height: int
    pixel_format: PixelFormat
    two_frames: bool = False  # each slot holds the left eye's picture and then the right's
    layer_format: Literal["rgba", "bgra", "composed"] = "rgba"  # the last has the frame under the map
    layer_width: int | None = None  # by default the frame's
    layer_height: int | None = None
    colour_key: tuple[int, ...] | None = None  # red, green and blue, to stand for clear in place of alpha


class Frame(Command):
    """This slot holds a whole frame. Leave it alone until `frame_done`. Answered only if it is wrong."""

    slot: int
    host_ns: int | None = None  # when the frame reached you; by default, now
    crc32: int | None = None  # zlib's, of the slot; a frame that does not match is passed over as torn


class Poll(Command):
    """Take the cart's events, and keep its lasers on, while no frame is coming. Not answered."""


class Release(Command):
    """Give back the slot of a layer that you no longer show. Answered only if it is wrong."""

    slot: int


# The map


class SetStyle(Command):
    """Change how the map is drawn, from the next frame. What is absent stays as it is."""

    map_type: MapType | None = None
    palette: Palette | None = None
    opacity: float | None = None
    channel: int | None = None
    lifetime_range_ns: tuple[float, ...] | None = None
    score_limit: float | None = None
    outlines: bool | None = None
    visible: bool | None = None
    earlier: bool | None = None
    margin_mm: float | None = None
    share_range: tuple[float, ...] | None = None
    captions: bool | None = None  # false leaves out the status line


class SetCrop(Command):
    """Say where your picture lies within the cart's, whenever you zoom, pan or mirror it."""

    left: float
    top: float
    right: float
    bottom: float


class Mark(Command):
    """Mark a pixel of the latest frame, or by default the place of the beam."""

    text: str
    xy_px: tuple[float, ...] | None = None


class OutlineCavity(Command):
    """Give the cavity's rim as pixels of the latest frame, in order round it. With none, clear it."""

    xy_px: tuple[tuple[float, ...], ...] | None = None


class BeginTracing(Command):
    """From now on, take the beam's path as the cavity's rim. A scan must be running."""


class EndTracing(Command):
    """Outline all that the beam has gone round."""

    keep: bool = True  # false forgets its path


class DeclareCutOut(Command):
    """Say that all of a region which cannot be rescanned was cut out. The cavity's scan answers for it."""

    scan: int
    region: int  # 0 is all of that scan's doubtful places


class SetScale(Command):
    """Give the millimetres in a pixel of the latest frame. The scale then stays with the tissue."""

    mm_per_px: float
    xy_px: tuple[float, ...] | None = None  # by default, the frame's middle


class MeasureScale(Command):
    """Take the scale from two pixels of the latest frame that are `mm` apart."""

    a_px: tuple[float, ...]
    b_px: tuple[float, ...]
    mm: float


class Describe(Command):
    """Ask for `case` and `finding` events, with every place as it is in the latest frame."""


COMMANDS: dict[str, type[Message]] = {codec.type_name(kind): kind for kind in Command.__subclasses__()}
FIRING = (CaptureBackground, Check, StartScan)
FOR_THE_CART = (*FIRING, ProbeMoved, ResetFault, NewCase, Record, Identify, StopRecording)
UNANSWERED = (Frame, Poll, Release)  # unless they are wrong


class BadLine(ValueError):
    """A line that is no command. `id` is its own, if that much could be read."""

    def __init__(self, reason: str, id: int = 0) -> None:
        super().__init__(reason)
        self.id = id


def parse(line: bytes) -> Command:
    """The command in a line. Raises BadLine if it is none, or has a field that its command lacks."""
    if len(line) > MAX_LINE_BYTES:
        raise BadLine(f"a line has at most {MAX_LINE_BYTES:,} bytes")
    try:
        fields = json.loads(line, parse_float=_finite, parse_constant=_finite, object_hook=_with_tuples)
    except (ValueError, RecursionError) as error:
        raise BadLine(f"the line is not JSON: {error}") from error
    if not isinstance(fields, dict):
        raise BadLine('a line is one JSON object, such as {"type": "poll"}')
    id = fields["id"] if type(fields.get("id")) is int else 0
    if fields.get("type") == "stop":  # whatever else is wrong with it
        return Stop(id=id)
    try:
        command = codec.from_map(fields, COMMANDS)
    except (codec.BadMessage, OverflowError) as error:
        raise BadLine(str(error), id) from error
    assert isinstance(command, Command)
    unknown = fields.keys() - {"type", *vars(command)}
    if unknown:
        known = ", ".join(field.name for field in dataclasses.fields(command))
        raise BadLine(f"{fields['type']} has no field {min(unknown)!r:.40}: it has {known}", id)
    return command


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number")
    return number


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: _as_tuple(value) for name, value in fields.items()}


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value
