"""Measures how late the host's own video is, by looking for the aiming beam where the box saw it.

There are two ways. The *blinks* of a pattern come once, and cannot mislead, but fix the delay only to a
fraction of a frame's period. The beam's *travel* is there all through a scan: each frame shows the beam at
one place on its path, and so at one moment. Pale tissue can bias that, so while the two roughly agree,
the travel only refines what the blinks gave.
"""

from collections import deque
from collections.abc import Sequence
from statistics import quantiles

import numpy as np

from flimcart.placing.beam_path import BeamPath, Floats
from flimcart.placing.glow import MIN_GLOW, PIXELS, WRONG_PX, Glow, frames_between
from flimcart_protocol.blinks import MAX_DELAY_NS, estimate_delay_ns

Edges = Sequence[tuple[int, bool]]  # (host_ns, lit afterwards) for each switch of the laser in one pattern

DELAYS_NS = np.arange(-150_000_000, MAX_DELAY_NS + 150_000_000, 2_000_000)  # wider, so a peak has both sides
MAX_PASSING_NS = 350_000_000  # a beam that takes longer to pass a spot is too slow to time
MIN_PASSES = 12
MAX_PASSES = 60
MIN_BLINK_FRAMES = 8
DARK_AND_LIT_PERCENTILES = (10, 80)  # of the glow in the frames of a pattern
THRESHOLD_SHARES = np.linspace(0.25, 0.75, 5)  # of the way from the one to the other
PASS_SCATTER_NS = 120_000_000  # a busy host's frames come this unevenly
BLINKS_DOUBT = 1 / 8  # of a frame's period, either way
RETIME_NS = 45_000_000  # travel that differs from the blinks by more shows that the delay has changed


class HostDelay:
    """Keeps `delay_ns`, from the light leaving the tissue to a frame's `host_ns`. A given one is kept."""

    def __init__(self, given_ns: int | None) -> None:
        self.delay_ns = given_ns
        self.is_given = given_ns is not None
        self._blinks: Edges = ()
        self._by_blinks_ns: int | None = None
        self._passes_ns: deque[int] = deque(maxlen=MAX_PASSES)  # the delay that each frame's spot implies
        self._timed_until_ns = 0

    @property
    def is_sure(self) -> bool:
        """Whether the delay holds even if the crop is wrong. One from travel alone does not."""
        return self.is_given or self._by_blinks_ns is not None

    def add_blinks(self, edges: Edges) -> None:
        """Take a pattern of blinks, to be timed once its last frame must have come."""
        self._blinks = edges

    def replace(self, delay_ns: int) -> None:
        """Take a delay that was fitted together with a new crop."""
        if delay_ns != self.delay_ns:
            self.delay_ns = delay_ns
            self._by_blinks_ns = None
            self._passes_ns.clear()
            self._timed_until_ns = 0

    def update(self, frames: Sequence[Glow], path: BeamPath) -> None:
        """Bring the delay up to date. Call it after each new frame."""
        if self.is_given:
            return
        if self._blinks and frames[-1].host_ns > self._blinks[-1][0] + MAX_DELAY_NS:
            measured_ns = delay_from_blinks(self._blinks, frames, path)
            self._blinks = ()
            if measured_ns is not None:
                self.delay_ns = measured_ns
                self._by_blinks_ns = measured_ns
                self._passes_ns.clear()
        travel_ns = self._by_travel(frames, path) if path.is_dated else None
        if travel_ns is not None:
            self.delay_ns = self._combined(travel_ns, frames)

    def _combined(self, travel_ns: int, frames: Sequence[Glow]) -> int:
        """The delay by travel, held within the doubt of that by blinks unless it has plainly changed."""
        if self._by_blinks_ns is None or abs(travel_ns - self._by_blinks_ns) >= RETIME_NS:
            self._by_blinks_ns = None
            return travel_ns
        doubt_ns = round(BLINKS_DOUBT * (frames[-1].host_ns - frames[0].host_ns) / len(frames))
        return min(max(travel_ns, self._by_blinks_ns - doubt_ns), self._by_blinks_ns + doubt_ns)

    def _by_travel(self, frames: Sequence[Glow], path: BeamPath) -> int | None:
        """The delay, if there are new frames to time and enough of all so far agree."""
        new_frames = frames_between(frames, self._timed_until_ns, path.latest_ns + int(DELAYS_NS[0]))
        if not new_frames:
            return None
        self._timed_until_ns = new_frames[-1].host_ns
        for frame in new_frames:
            pass_ns = _time_of_passing(frame, path)
            if pass_ns is not None:
                self._passes_ns.append(pass_ns)
        if len(self._passes_ns) < MIN_PASSES:
            return None
        low, middle, high = quantiles(self._passes_ns, n=4, method="inclusive")
        return max(round(middle), 0) if high - low < PASS_SCATTER_NS else None


def delay_from_blinks(edges: Edges, frames: Sequence[Glow], path: BeamPath) -> int | None:
    """The delay at which the frames' glow best follows a pattern of blinks. None if it does not."""
    frames = [frame for frame in frames if frame.host_ns >= edges[0][0]]
    if len(frames) < MIN_BLINK_FRAMES or path.latest_ns < edges[0][0]:
        return None
    on_path = [float(frame.at(*_places(frame, path, edges[0][0])).max()) for frame in frames]
    # If the crop is wrong, the blinks are not on the path, but they still show somewhere.
    anywhere = [sum(spot.peak for spot in frame.spots if spot.crisp) for frame in frames]
    peaks = [frame.peak for frame in frames]
    for levels in (on_path, peaks, anywhere):
        dark, lit = np.percentile(levels, DARK_AND_LIT_PERCENTILES)
        if lit - dark < MIN_GLOW / 2:
            continue
        # Tissue under the path glows too, and the beam less on pale tissue, so no one threshold is sure.
        fits_ns = []
        for threshold in (dark + THRESHOLD_SHARES * (lit - dark)).tolist():
            seen = [(frame.host_ns, level > threshold) for frame, level in zip(frames, levels, strict=True)]
            delay_ns = estimate_delay_ns(edges, seen)
            if delay_ns is not None:
                fits_ns.append(delay_ns)
        if fits_ns:
            return round(np.median(fits_ns))
    return None


def _time_of_passing(frame: Glow, path: BeamPath) -> int | None:
    """How long before this frame the box saw the beam pass one of its spots, if once and briskly."""
    x, y = _places(frame, path)
    for spot in frame.spots:
        misses_px = np.hypot((x - spot.xy[0]) * PIXELS[0], (y - spot.xy[1]) * PIXELS[1])
        least_px = misses_px.min()
        if spot.peak < MIN_GLOW or least_px >= WRONG_PX / 2:
            continue
        nearness = np.maximum(least_px + WRONG_PX - misses_px, 0)
        (near,) = nearness.nonzero()
        came_and_went = near[0] > 0 and near[-1] < len(nearness) - 1
        if came_and_went and DELAYS_NS[near[-1]] - DELAYS_NS[near[0]] < MAX_PASSING_NS:
            return round(float(nearness @ DELAYS_NS / nearness.sum()))
    return None


def _places(frame: Glow, path: BeamPath, since_ns: int | None = None) -> tuple[Floats, Floats]:
    """Where a frame would show the beam, for each of DELAYS_NS. The path before `since_ns` is left out."""
    moments_ns = frame.host_ns - DELAYS_NS
    if since_ns is not None:
        first_ns = next(moment_ns for moment_ns in path.moments_ns if moment_ns >= since_ns)
        moments_ns = np.maximum(moments_ns, first_ns)
    return frame.crop.to_host(*path.at(moments_ns))
