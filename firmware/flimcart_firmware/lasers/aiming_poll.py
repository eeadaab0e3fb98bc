"""Proves on the video, each time the aiming laser is turned on, that the shut gate keeps it dark."""

from collections.abc import Sequence
from typing import Literal

from flimcart_firmware.drivers import Laser, Now
from flimcart_firmware.lasers.laser_poll import LaserPoll, LaserState
from flimcart_protocol.blinks import MAX_DELAY_NS

_FRAMES = 5  # for each look. One may disagree, as the beam finder sometimes errs


class AimingPoll(LaserPoll):
    """Looks for a beam before the laser comes on, and again after. It is "on" only once both are done.

    The camera cannot tell if there is no video, or if something like a beam is in view from the start.
    """

    def __init__(self, name: str, laser: Laser, now: Now) -> None:
        super().__init__(name, laser, now)
        self._armed = self._leaks = False
        self._look: Literal["before", "after"] | None = None
        self._seen: list[bool] = []
        self._has_video = False
        self._on_since_ns: int | None = None

    @property
    def watching(self) -> bool:
        """Whether frames must be searched."""
        return self._look is not None

    @property
    def state(self) -> LaserState:
        return "changing" if self._look or self._leaks else super().state

    @property
    def error(self) -> str | None:
        if self._leaks:
            return f"{self.name}: the camera sees its beam with the gate shut, so check its blanking input"
        return super().error

    def want(self, on: bool) -> None:
        if on != self._armed:
            self._armed = on
            self._begin("before" if on and self._has_video else None)
        super().want(on and self._look != "before")

    def recheck(self) -> None:
        self._armed = self._leaks = False
        self._begin(None)
        super().recheck()

    def see(self, beams: Sequence[bool], *, has_video: bool) -> None:
        """Call on every pass, with whether each newly searched frame showed a beam."""
        self._has_video = has_video
        if self._look is None or not has_video:
            self._look = None
        elif self._look == "before":
            self._seen += beams
            if len(self._seen) >= _FRAMES:
                self._begin(None if sum(self._seen) > 1 else "after")
        elif super().state == "on":
            self._on_since_ns = self._on_since_ns or self._now()
            if self._now() - self._on_since_ns > MAX_DELAY_NS:
                self._seen += beams
            if len(self._seen) >= _FRAMES:
                self._leaks = sum(self._seen) >= len(self._seen) - 1
                self._begin(None)

    def _begin(self, look: Literal["before", "after"] | None) -> None:
        self._look, self._seen, self._on_since_ns = look, [], None
