"""Keeps checking that the host's video shows the aiming beam where the box saw it.

The box and the host each have their own copy of the robot's video. The host's comes with another delay,
and may be another *crop*: zoomed, shifted or mirrored. With the wrong delay or crop, every point would be
drawn on the wrong tissue. The beam is in both videos, so it serves as a witness. For each frame:

1. `Glow` notes where the frame has blue light.
2. `HostDelay` updates the delay, from the beam's blinks and its travel along the box's `BeamPath`.
3. `Agreement` looks in the frame at the place that the path, the delay and the crop predict.
4. Now and then, and often while the two ends disagree, `fit_crop` seeks a crop and a delay that fit better.

`Placer` then asks `vouch` about each point. All times are `host_ns`.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from flimcart.placing.agreement import MAX_FRAMES, Agreement, Disagreement
from flimcart.placing.beam_path import BeamPath
from flimcart.placing.crop_fit import MIN_FRAMES, CropFit, fit_crop, typical_miss_px
from flimcart.placing.glow import WRONG_PX, Glow
from flimcart.placing.host_delay import Edges, HostDelay
from flimcart.stream.placement import MAX_GAP_NS
from flimcart.tracking.history import NEAR_FRAME_NS
from flimcart.video.crop import Crop
from flimcart_protocol.blinks import MAX_DELAY_NS

KEEP_NS = 4_000_000_000  # of frames
REJUDGE_NS = 20_000_000  # a change of delay that voids the verdicts so far
FIT_EVERY_NS = 250_000_000  # while the two ends disagree
REFINE_EVERY_NS = 2_000_000_000  # and while they agree
LONG_SPAN_NS = 3_000_000_000  # of the frames to which a crop is fitted
SHORT_SPAN_NS = 1_200_000_000  # the same, for one that has just changed
ALL_DELAYS_NS = tuple(range(0, MAX_DELAY_NS + 1, 10_000_000))


class BeamCheck:
    """Give it the box's sightings and the host's frames as they come."""

    def __init__(self, crop: Crop, given_delay_ns: int | None = None) -> None:
        self.crop = crop
        self._declared_crop = crop
        self.assumed_delay_ns: int | None = None  # stands in while none has been measured
        self._delay = HostDelay(given_delay_ns)
        self._path = BeamPath()
        self._frames: deque[Glow] = deque(maxlen=MAX_FRAMES)
        self._agreement = Agreement()
        self._fitted_ns = 0

    @property
    def delay_ns(self) -> int | None:
        """The delay of the host's video, as given or measured. None until it is known."""
        return self._delay.delay_ns

    @property
    def working_delay_ns(self) -> int | None:
        """The delay that points are placed by: `delay_ns`, or failing that the one that is assumed."""
        return self.assumed_delay_ns if self.delay_ns is None else self.delay_ns

    @property
    def learnt(self) -> bool:
        """Whether the crop is not the one that the host declared."""
        return self.crop != self._declared_crop

    @property
    def watching(self) -> bool:
        """Whether the box has reported the beam, so that there is something to check."""
        return bool(self._path)

    @property
    def agreed(self) -> bool:
        """Whether the latest frames show the beam where the box saw it."""
        return self._agreement.agreed

    @property
    def disagreement(self) -> Disagreement | None:
        """How the two videos differ, once that has lasted long enough to be announced."""
        return self._agreement.disagreement(self._frames[-1].host_ns) if self._frames else None

    @property
    def beam_at(self) -> tuple[float, float] | None:
        """The box's latest sighting in the host's frame, if it is recent and the two ends agree."""
        if not self.agreed or self._frames[-1].host_ns - self._path.latest_ns > 2 * MAX_DELAY_NS:
            return None
        return self.crop.to_host(*self._path.latest_place)

    def declare(self, crop: Crop) -> None:
        """The host says that this is its crop, from the next frame on."""
        self.crop = crop
        self._declared_crop = crop

    def add_beam(self, host_ns: int, x: float | None, y: float | None, box_delay_ns: int | None = 0) -> None:
        """Take one of the box's frames. `x` and `y` are None if it showed no beam."""
        if x is not None and y is not None:
            self._path.add(host_ns, x, y, box_delay_ns)
        elif box_delay_ns is not None:
            self._path.add_miss(host_ns)

    def add_blinks(self, edges: Edges) -> None:
        """Take the times at which the box switched the beam, in one pattern of blinks."""
        self._delay.add_blinks(edges)

    def add_frame(self, frame: NDArray[np.uint8], host_ns: int) -> None:
        """Take one of the host's frames, in BGR."""
        self._keep(Glow.of(frame, host_ns, self.crop))
        if not self._path or host_ns - self._path.latest_ns > KEEP_NS:
            return
        self._delay.update(self._frames, self._path)
        if self._path.is_dated:
            self._judge()
            if abs(host_ns - self._fitted_ns) >= (REFINE_EVERY_NS if self.agreed else FIT_EVERY_NS):
                self._fitted_ns = host_ns
                self._refit()

    def has_judged(self, host_ns: int) -> bool:
        """Whether the frames up to this time have their verdicts."""
        return self._agreement.judged_until_ns >= host_ns

    def vouch(self, host_ns: int) -> Crop | None:
        """The crop for a point that shows at this time, if the frames then had the beam in its place."""
        moment_ns = host_ns - (self.working_delay_ns or 0)
        # A scan's first and last points have a dark frame on one side, so the other must do.
        lit_before = self._path.covers(moment_ns - MAX_GAP_NS)
        lit_after = self._path.covers(moment_ns + NEAR_FRAME_NS)
        return self._agreement.vouch(host_ns, NEAR_FRAME_NS if lit_before and lit_after else MAX_GAP_NS)

    def beam_changed(self, since_ns: int, until_ns: int) -> bool:
        """Whether live frames of these two times must differ, since the beam moved or blinked between."""
        delay_ns = self.working_delay_ns
        if delay_ns is None:
            return self._path.changed(since_ns, until_ns - MAX_DELAY_NS)
        return self._path.changed(since_ns - delay_ns + REJUDGE_NS, until_ns - delay_ns - REJUDGE_NS)

    def _keep(self, frame: Glow) -> None:
        if self._frames and frame.host_ns <= self._frames[-1].host_ns:  # the caller's clock stepped back
            self._frames.clear()
            self._agreement = Agreement()
        self._frames.append(frame)
        while self._frames[0].host_ns < frame.host_ns - KEEP_NS:
            self._frames.popleft()

    def _judge(self) -> None:
        delay_ns = self.working_delay_ns
        if delay_ns is None:
            return
        if abs(delay_ns - self._agreement.delay_ns) > REJUDGE_NS:
            self._agreement = Agreement(delay_ns)
        self._agreement.judge(self._frames, self._path, delay_ns)

    def _refit(self) -> None:
        """Adopt the simplest account of the two videos that is much better than the present one."""
        delay_ns = self.working_delay_ns
        if self.learnt and delay_ns is not None and self._is_as_declared(delay_ns):
            self._adopt_crop(self._declared_crop)
            return
        spans_ns = [LONG_SPAN_NS] if self.agreed else [LONG_SPAN_NS, SHORT_SPAN_NS]
        for delays_ns in self._delays_to_try():
            for span_ns in spans_ns:
                frames = self._frames_to_fit(span_ns, delays_ns)
                fit = self._better_fit(frames, delays_ns)
                if fit:
                    self._adopt(fit, frames)
                    return

    def _delays_to_try(self) -> list[tuple[int, ...]]:
        """First a delay that is sure, alone. Then every delay, if it may have changed."""
        searches: list[tuple[int, ...]] = []
        if self._delay.is_sure and self.delay_ns is not None:
            searches.append((self.delay_ns,))
        is_settled = self._delay.is_given or (self._delay.is_sure and self.agreed)
        if not is_settled:
            searches.append(ALL_DELAYS_NS)
        return searches

    def _frames_to_fit(self, span_ns: int, delays_ns: tuple[int, ...]) -> list[Glow]:
        """The latest frames since any trouble began, for which the beam's place is known at every delay."""
        since_ns = max(self._frames[-1].host_ns - span_ns, self._agreement.disagreed_since_ns or 0)
        return [
            frame
            for frame in self._frames
            if frame.host_ns >= since_ns
            and frame.crop == self.crop
            and self._path.covers(frame.host_ns - delays_ns[0])
            and self._path.covers(frame.host_ns - delays_ns[-1])
        ]

    def _better_fit(self, frames: list[Glow], delays_ns: tuple[int, ...]) -> CropFit | None:
        """A crop and one of these delays that fit twice as well as the present ones, if those fit badly."""
        if not frames:
            return None
        delay_ns = self.working_delay_ns
        miss_px = np.inf if delay_ns is None else typical_miss_px(frames, self._path, self.crop, delay_ns)
        if miss_px <= WRONG_PX:
            return None
        fit = fit_crop(frames, self._path, delays_ns, self.crop)
        return fit if fit and fit.rms_px < miss_px / 2 else None

    def _is_as_declared(self, delay_ns: int) -> bool:
        """Whether the crop that was learnt has been undone again."""
        since_ns = self._frames[-1].host_ns - SHORT_SPAN_NS
        frames = [
            frame
            for frame in self._frames
            if frame.host_ns > since_ns
            and frame.spots[0].crisp
            and self._path.covers(frame.host_ns - delay_ns)
        ]
        if len(frames) < MIN_FRAMES:
            return False
        declared_px = typical_miss_px(frames, self._path, self._declared_crop, delay_ns)
        learnt_px = typical_miss_px(frames, self._path, self.crop, delay_ns)
        return declared_px < min(learnt_px, WRONG_PX / 2)

    def _adopt(self, fit: CropFit, frames: list[Glow]) -> None:
        """Take its delay, and its crop too unless the present one fits at that delay."""
        self._delay.replace(fit.delay_ns)
        if typical_miss_px(frames, self._path, self.crop, fit.delay_ns) > WRONG_PX:
            self._adopt_crop(fit.crop)
        self._agreement = Agreement()

    def _adopt_crop(self, crop: Crop) -> None:
        """The crop holds for the kept frames too, except those that agreed before the trouble began."""
        trouble_ns = self._agreement.disagreed_since_ns or 0
        for frame in self._frames:
            was_right = frame.agrees and frame.host_ns < trouble_ns
            if frame.crop == self.crop and not was_right:
                frame.crop = crop
        self.crop = crop
        self._agreement = Agreement()
