"""The aiming laser's poll, which has the camera prove the gate each time that the laser is turned on."""

from collections.abc import Sequence

from flimcart_firmware.beam.beam_timing import BeamTiming
from flimcart_firmware.beam.blinks.gate_proof import GateProof, Verdict
from flimcart_firmware.beam.sighting import Sighting
from flimcart_firmware.drivers import Laser, Now
from flimcart_firmware.lasers.laser_poll import LaserPoll, LaserState
from flimcart_protocol.blinks import MAX_DELAY_NS

_NO_VIDEO = "there was no video"
_UNSURE = "things like the beam kept coming into view"
_UNSEEN = "the beam did not show in the video, which may be frozen or aimed elsewhere"


class AimingPoll(LaserPoll):
    """It is "on" only once the proof is over. A proof that cannot be made stops nothing, but is a notice."""

    def __init__(self, name: str, laser: Laser, now: Now) -> None:
        super().__init__(name, laser, now)
        self._armed = False
        self._leaks = False
        self._proof: GateProof | None = None
        self._has_video: bool | None = None  # None on a cart with no camera
        self._unproved: str | None = None  # why the proof could not be made
        self._armed_ns = 0
        self._settled: LaserState = "off"  # the controller's own state, and since when
        self._settled_ns = now() - MAX_DELAY_NS

    @property
    def watching(self) -> bool:
        """Whether frames must be searched: for the proof, and to know the look-alikes before any light."""
        return self._armed

    @property
    def state(self) -> LaserState:
        return "changing" if self._proof or self._leaks else super().state

    @property
    def error(self) -> str | None:
        if self._leaks:
            return f"{self.name}: the camera sees its beam with the gate shut, so check its blanking input"
        return super().error

    @property
    def notice(self) -> str | None:
        if self._unproved is None:
            return None
        return f"{self.name}: the camera could not prove that the gate darkens it, since {self._unproved}"

    def want(self, on: bool) -> None:
        if on != self._armed:
            self._armed = on
            self._armed_ns = self._now()
            self._proof = GateProof() if on and self._has_video else None
            self._unproved = _NO_VIDEO if on and self._has_video is False else None
        if self._proof:
            super().want(self._proof.laser_on)
        else:
            super().want(on and not self._leaks)

    def recheck(self) -> None:
        self._armed = False
        self._leaks = False
        self._proof = None
        self._unproved = None
        super().recheck()

    def see(self, frames: Sequence[Sighting], video: BeamTiming) -> None:
        """Carry the proof on. Call it on every pass, with the new frames."""
        self._has_video = video.has_video
        if self._state != self._settled:
            self._settled = self._state
            self._settled_ns = self._now()
        if self._proof and not video.has_video:
            self._proof = None
            self._unproved = _NO_VIDEO
        for frame in frames:
            if self._proof and self._shows_laser(frame, self._proof.laser_on):
                self._proof.add(frame, video.threshold)
                self._take_verdict(self._proof.verdict)
        # The blinks go through the gate, so a beam that obeys them is a proof too. And a camera that
        # cannot see them would not have seen a leak.
        if self._armed and (video.obeyed_ns or 0) > self._armed_ns:
            self._unproved = None
        elif self._armed and (video.unseen_ns or 0) > self._armed_ns:
            self._unproved = _UNSEEN

    def _shows_laser(self, frame: Sighting, on: bool) -> bool:
        """Whether the frame was taken with the laser in this state, however late the video is."""
        settled = self._settled == ("on" if on else "off")
        return frame.searched and settled and frame.arrival_ns - self._settled_ns > MAX_DELAY_NS

    def _take_verdict(self, verdict: Verdict | None) -> None:
        if verdict:
            self._proof = None
            self._leaks = verdict == Verdict.LEAKS
            self._unproved = _UNSURE if verdict == Verdict.UNSURE else None
