"""Where a scan's tissue lay in some of the frames, so that it can be drawn there later with no tracking."""

import zlib
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import msgpack
import numpy as np
from numpy.typing import NDArray

from flimcart.case.case import Case
from flimcart.recording.layout import inflate
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.patches.patches import Placed
from flimcart.tracking.tissue_view import TissueView
from flimcart.tracking.tracker import TissueTracker

TOPIC = "view"
PERIOD_NS = 500_000_000
_LINGER_NS = 2_000_000_000  # after a map's last change: the beam goes out, and the probe may be withdrawn
_BETTER = 1.1  # after that, only a frame that shows this much more of the map is taken
_QUADRANTS = 4  # of a patch

_Packed = tuple[str, list[int], bytes]  # an array's type, its shape and its deflated bytes


@dataclass(frozen=True, eq=False)
class Sighting:
    """One frame's view of a scan. It is kept packed, since a case has two for each second of scanning."""

    case: str
    scan: int
    host_ns: int
    shown_points: float  # about how many of the map's points the frame shows
    marks: int  # that the case had by then
    size: tuple[int, int]  # of the frame, or of its left eye
    packed: dict[str, Any] = field(repr=False)

    @classmethod
    def from_note(cls, content: bytes, host_ns: int) -> Self:
        """Read what `to_note` wrote, for the frame of this time."""
        return cls(**msgpack.unpackb(content, use_list=False), host_ns=host_ns)

    def to_note(self) -> bytes:
        """The content of its note in a recording, which keeps the time itself."""
        return bytes(msgpack.packb({name: value for name, value in vars(self).items() if name != "host_ns"}))

    def view(self, *, masks_instruments: bool = True) -> PatchView:
        """The frame's map between pixels and tissue. Its mask of instruments takes most of the memory."""
        packed = self.packed
        mesh = TissueView(_unpack(packed["nodes"]), tuple(packed["mesh_size"]))
        keys = _unpack(packed["keys"])
        patches = Placed(
            keys=keys,
            poses=_unpack(packed["poses"]).astype(np.complex128),
            shown=_unpack(packed["shown"]),
            holds_anchor=_unpack(packed["holds_anchor"]),
            sliding=np.zeros(len(keys), bool),
            pallor=np.zeros((len(keys), _QUADRANTS, 3), np.uint8),
        )
        make_clear = None
        if masks_instruments:
            bits = np.unpackbits(_unpack(packed["clear"]), axis=1)
            make_clear = partial(np.multiply, bits[:, : packed["clear_width"]], np.uint8(255))
        return PatchView(mesh.nodes, self.size, mesh, patches, packed["main_piece"], make_clear)


class Sightings:
    """Chooses the frames: two a second while a map changes and just after, and any that show more of it."""

    def __init__(self) -> None:
        self._state: object = None
        self._changed_ns = 0
        self._latest: Sighting | None = None
        self._most_shown = 0.0

    def take(self, case: Case, tracker: TissueTracker, frame_ns: int) -> Sighting | None:
        """A sighting of the latest frame, if that is one to keep. Call it once a frame."""
        scan = case.current
        view = tracker.view
        latest = self._latest
        if scan is None or view is None:
            return None
        state = (scan, len(scan.tissue.rows), len(case.marks), case.cavity)
        if state != self._state:
            self._state = state
            self._changed_ns = frame_ns
        if latest is None or (latest.case, latest.scan) != (scan.case, scan.numbers[-1]):
            self._most_shown = 0.0
        elif abs(frame_ns - latest.host_ns) < PERIOD_NS and latest.marks == len(case.marks):
            return None
        shown_points = tracker.share_in(view) * scan.tissue.points
        is_long_unchanged = frame_ns - self._changed_ns > _LINGER_NS
        if is_long_unchanged and shown_points <= _BETTER * self._most_shown:
            return None
        self._most_shown = max(self._most_shown, shown_points)
        self._latest = Sighting(
            scan.case, scan.numbers[-1], frame_ns, shown_points, len(case.marks), view.size, _pack_view(view)
        )
        return self._latest


def _pack_view(view: PatchView) -> dict[str, Any]:
    patches = view.patches
    return {
        "nodes": _pack(view.nodes),
        "mesh_size": view.mesh.size,
        "main_piece": view.main_piece,
        "keys": _pack(patches.keys),
        "poses": _pack(patches.poses.astype(np.complex64)),
        "shown": _pack(patches.shown),
        "holds_anchor": _pack(patches.holds_anchor),
        "clear": _pack(np.packbits(np.asarray(view.clear) > 0, axis=1)),
        "clear_width": view.clear.shape[1],
    }


def _pack(array: NDArray[Any]) -> _Packed:
    return array.dtype.str, list(array.shape), zlib.compress(array.tobytes(), 1)


def _unpack(packed: _Packed) -> NDArray[Any]:
    kind, shape, content = packed
    return np.frombuffer(inflate(content), kind).reshape(shape).copy()
