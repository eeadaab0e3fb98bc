"""Blinks the aiming laser to measure how late the video is, and dates each sighting of the beam."""

from collections import deque
from itertools import accumulate

from flimcart_firmware.beam.video_tap import Sighting
from flimcart_protocol.blinks import FROZEN_NS, MAX_DELAY_NS, estimate_delay_ns
from flimcart_protocol.messages import Beam, Blinks

# Lit, dark, lit and so on. Uneven, so that one delay alone fits, and edges fall all over the frame period.
_SPELLS_MS = (190, 137, 171, 109, 223, 151, 119, 197)
_EDGES_NS = tuple(1_000_000 * ms for ms in accumulate(_SPELLS_MS))
_PATTERN_NS = _EDGES_NS[-1] + 150_000_000
_VIDEO_LOST_NS = 1_000_000_000


class BeamTiming:
    """It blinks whenever the beam is on, there is video, and the delay is not known."""

    def __init__(self) -> None:
        self.delay_ns: int | None = None
        self.has_video = self.frozen = False
        self._frame_ns = self._changed_ns = 0
        self._began_ns: int | None = None
        self._edges: deque[tuple[int, bool]] = deque(maxlen=64)
        self._frames: deque[tuple[int, bool]] = deque(maxlen=512)

    @property
    def measuring(self) -> bool:
        return self._began_ns is not None

    def blinking(self, now_ns: int) -> bool:
        return self._began_ns is not None and now_ns - self._began_ns < _PATTERN_NS

    def forget(self) -> None:
        self.delay_ns = self._began_ns = None

    def lit(self, now_ns: int, emitting: bool) -> bool:
        """What the aiming laser should do now. The caller switches it at once."""
        if (
            emitting
            and self.has_video
            and not self.frozen
            and self.delay_ns is None
            and self._began_ns is None
        ):
            self._began_ns = now_ns
        lit = emitting
        if self._began_ns is not None:
            lit &= sum(now_ns - self._began_ns >= edge_ns for edge_ns in _EDGES_NS) % 2 == 0
        if lit != (self._edges[-1][1] if self._edges else False):
            self._edges.append((now_ns, lit))
        return lit

    def may_be_in_view(self, now_ns: int) -> bool:
        if not self._edges:
            return False
        edge_ns, lit = self._edges[-1]
        return lit or self.measuring or now_ns - edge_ns < MAX_DELAY_NS

    def update(self, now_ns: int, sightings: list[Sighting]) -> list[Beam | Blinks]:
        messages: list[Beam | Blinks] = []
        for arrival_ns, searched, xy, repeated, on_instrument in sightings:
            self._frame_ns, self.has_video = now_ns, True
            if not repeated:
                self._changed_ns = arrival_ns
            self.frozen = arrival_ns - self._changed_ns > FROZEN_NS
            # Equipment that raises a video's rate repeats frames too, so only a freeze is news.
            if searched and (self.frozen or not repeated):
                self._frames.append((arrival_ns, xy is not None))  # a reflection blinks as the beam does
                x, y = xy if xy and not on_instrument else (None, None)
                seen_ns = arrival_ns - (self.delay_ns or 0)
                messages.append(Beam(device_ns=seen_ns, video_delay_ns=self.delay_ns, x=x, y=y))
        if self.has_video and now_ns - self._frame_ns > _VIDEO_LOST_NS:
            self.has_video = self.frozen = False
            self.forget()  # it may come back through other equipment
        if self._began_ns is not None and now_ns - self._began_ns > _EDGES_NS[-1] + MAX_DELAY_NS:
            edges = [edge for edge in self._edges if edge[0] >= self._began_ns]
            frames = [frame for frame in self._frames if frame[0] >= self._began_ns]
            self.delay_ns, self._began_ns = estimate_delay_ns(edges, frames), None
            times_ns, lit = tuple(edge[0] for edge in edges), tuple(edge[1] for edge in edges)
            messages.append(Blinks(edges_device_ns=times_ns, lit=lit, until_device_ns=now_ns))
        return messages
