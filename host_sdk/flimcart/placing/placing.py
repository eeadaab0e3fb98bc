"""The first stage on the host: frames and the cart's events go in, and anchored points come out."""

import numpy as np
from numpy.typing import NDArray

from flimcart.placing.beam_check import BeamCheck
from flimcart.placing.placer import Placer
from flimcart.stream.device_clock import DeviceClock
from flimcart.stream.placement import Point
from flimcart.tracking.patch_view import PatchView
from flimcart.tracking.second_eye import SecondEye
from flimcart.tracking.tissue_view import Positions
from flimcart.tracking.tracker import TissueTracker
from flimcart.video.colour_space import ColourSpace
from flimcart.video.crop import Crop
from flimcart.video.pixel_format import PixelFormat, frame_size, to_bgr
from flimcart.video.video_watch import VideoWatch
from flimcart_protocol.messages import Beam, Blinks, Status

Frame = NDArray[np.uint8]


class Placing:
    """Tracks the tissue, checks that this video is the cart's, and pins each point in its own frame."""

    def __init__(
        self,
        crop: Crop,
        video_delay_ns: int | None,
        pixel_format: PixelFormat,
        colour_space: ColourSpace,
        *,
        side_by_side: bool,
    ) -> None:
        self.pixel_format = pixel_format
        self.colour_space = colour_space
        self.side_by_side = side_by_side
        self.declared_crop = crop
        self.tracker = TissueTracker()
        self.check = BeamCheck(crop, video_delay_ns)
        self.video = VideoWatch()
        self.frame_ns = 0
        self.size = (0, 0)  # of one eye of the latest frame
        self._placer = Placer(self.tracker, self.check)
        self._second_eye = SecondEye(self.tracker)
        self._right: Frame | None = None

    @property
    def waiting(self) -> int:
        """Points whose frame has not come yet, or has not been checked."""
        return len(self._placer.waiting)

    @property
    def beam_px(self) -> tuple[float, float] | None:
        """The beam's pixel in the latest frame, while both ends see it in the same place."""
        if self.tracker.view is None or not self.check.beam_at:
            return None
        x, y = self.check.beam_at
        return x * self.size[0] - 0.5, y * self.size[1] - 0.5

    def declare_crop(self, crop: Crop) -> None:
        """The host says that its picture has this crop, from the next frame on."""
        if crop != self.declared_crop:
            self._reframe(self.check.crop, crop)
            self.check.declare(crop)
            self.declared_crop = crop

    def add_point(self, point: Point) -> None:
        """Keep a point until its frame has come."""
        self._placer.waiting.append(point)

    def add_beam(self, beam: Beam, clock: DeviceClock) -> None:
        """Take what the box saw in one of its frames."""
        host_ns = clock.host_ns(beam.device_ns)
        if host_ns is not None:
            self.check.add_beam(host_ns, beam.x, beam.y, beam.video_delay_ns)

    def add_blinks(self, blinks: Blinks, clock: DeviceClock) -> None:
        """Take the times at which the box switched the beam."""
        edges = zip(map(clock.host_ns, blinks.edges_device_ns), blinks.lit, strict=True)
        self.check.add_blinks([(host_ns, lit) for host_ns, lit in edges if host_ns is not None])

    def add_frame(
        self, frame: Frame, host_ns: int, right: Frame | None, status: Status
    ) -> list[tuple[Point, Positions]]:
        """Track a frame. Returns the points that wait no longer, each with its anchor or with NaN."""
        self.size, left, self._right = self._reduce(frame, right)
        self.frame_ns = host_ns

        def should_differ(since_ns: int, until_ns: int) -> bool:
            return status.video_frozen or self.check.beam_changed(since_ns, until_ns)

        self.video.add(left, host_ns, should_differ)
        crop_before = self.check.crop
        if not (self.video.stale or self.video.miscoloured):
            self.check.add_frame(left, host_ns)  # first, while the picture is in the processor's cache
        self.tracker.update(left, host_ns, self.size)
        self._reframe(crop_before, self.check.crop)
        return self._placer.place(host_ns, self.size, status.video_delay_ns)

    def end_batch(self, status: Status) -> list[tuple[Point, Positions]]:
        """As `add_frame` returns, for the points that were left for a next frame which will not come."""
        return self._placer.place_now(self.frame_ns, self.size, status.video_delay_ns)

    def right_view(self) -> PatchView | None:
        """The latest frame's view for the right eye. Call it once a frame, after all anchors are made."""
        right = self._right
        self._right = None
        return None if right is None else self._second_eye.view(right, self.frame_ns)

    def overflow(self) -> list[Point]:
        """The points for which there is no more room to wait."""
        return self._placer.overflow()

    def give_up(self) -> list[Point]:
        """All the points that still wait, when no frame of theirs can come."""
        points = list(self._placer.waiting)
        self._placer.waiting.clear()
        return points

    def _reduce(self, frame: Frame, right: Frame | None) -> tuple[tuple[int, int], Frame, Frame | None]:
        """The size of one eye, and each eye as the tracker takes it."""
        width, height = frame_size(frame, self.pixel_format)
        if self.side_by_side:
            size = max(width // 2, 1), height
            across, down = self.tracker.reduced_size(size)
            both = to_bgr(frame, self.pixel_format, (2 * across, down), self.colour_space)
            return size, both[:, :across], both[:, across:]
        reduced = self.tracker.reduced_size((width, height))
        other = None if right is None else to_bgr(right, self.pixel_format, reduced, self.colour_space)
        return (width, height), to_bgr(frame, self.pixel_format, reduced, self.colour_space), other

    def _reframe(self, old: Crop, new: Crop) -> None:
        """Tell the tracker where the new crop's picture lay in the old one's."""
        if new != old:
            self.tracker.reframe(np.divide(new.extent, old.extent), old.to_host(new.left, new.top))
