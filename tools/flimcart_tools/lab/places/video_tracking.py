"""Pins a lab scan's points to the tissue in its video, with the overlay's tracker.

Labels and maps also need each point's pixel in one *reference frame*. A point has one only if the tracker
recognised its tissue in both its own frame and that one: on tissue that is pulled about, a guess from the
view as a whole is tens of pixels out. For a point scanned before the reference frame, the tracker says so
when it gets there. For those scanned later, a second tracker pins the reference frame's own tissue, and
looks for that under each point.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.anchors import Anchors, as_anchors
from flimcart.tracking.tissue_view import TissueView
from flimcart.tracking.tracker import TissueTracker
from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.positions import HEIGHT_PX
from flimcart_tools.files.video_file import VideoFile

# A video and its position file may differ in length by this many frames, and this share.
_SPARE_FRAMES = 2
_SPARE_SHARE = 0.02
_PIN_STEP_PX = 32  # between the places that are pinned in the reference frame
_PIN_MARGIN_PX = 100  # round where the beam will be, since the tissue may move before it gets there
# An outline is drawn where so many of its nearest points agree on its place, and one is within reach.
_NEIGHBOURS = 12
_AGREED_PX = 8
_REACH_PX = 60


class _Frame(NamedTuple):
    number: int  # from 1
    picture: NDArray[np.uint8]
    time_ns: int
    points: NDArray[np.intp]  # those measured since the frame before

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height at 720p."""
        height, width = self.picture.shape[:2]
        return round(width * HEIGHT_PX / height), HEIGHT_PX


@dataclass(frozen=True, eq=False)
class FilmedScan:
    """A scan's points in its video."""

    path: Path
    frames_s: Floats | None  # each frame's time. With none, the video's own times are used
    times_s: Floats  # of each point
    in_video_px: Floats  # [point, xy] at 720p, in the frame of its own time

    def frames(self) -> Iterator[_Frame]:
        video = VideoFile(self.path)
        self._require_same_length(video)
        waiting = np.flatnonzero(np.isfinite(self.in_video_px[:, 0] + self.times_s))
        if not waiting.size:
            raise InputError(f"{self.path}: tracking needs points with both a time and a place in the video")
        waiting = waiting[np.argsort(self.times_s[waiting], kind="stable")]
        for index, picture in enumerate(video):
            if self.frames_s is not None and index == len(self.frames_s):
                return
            time_s = video.times_s[index] if self.frames_s is None else self.frames_s[index]
            due = np.searchsorted(self.times_s[waiting], time_s, "right")
            yield _Frame(index + 1, picture, round(1e9 * time_s), waiting[:due])
            waiting = waiting[due:]

    def pin(self, tracker: TissueTracker, frame: _Frame, anchors: Anchors) -> None:
        """Give the tracker this frame, and put the tissue of the frame's points into `anchors`."""
        tracker.update(frame.picture, frame.time_ns, frame.size)
        if frame.points.size:
            times_ns = np.rint(1e9 * self.times_s[frame.points])
            anchors[frame.points] = tracker.anchor(self.in_video_px[frame.points], times_ns)

    def no_anchors(self) -> Anchors:
        return Anchors(np.full((len(self.times_s), 2), np.nan))

    def _require_same_length(self, video: VideoFile) -> None:
        if self.frames_s is None:
            return
        rows = len(self.frames_s)
        if abs(video.stated_frames - rows) > _SPARE_FRAMES + _SPARE_SHARE * rows:
            raise InputError(
                f"{self.path}: it has {video.stated_frames} frames, but the position file has {rows} rows; "
                "give the video of that run"
            )


@dataclass(frozen=True, eq=False)
class ReferenceView:
    """Where a scan's tissue lies in the reference frame. Pixels are at 720p."""

    scan: FilmedScan
    anchors: Anchors  # of every point
    frame_number: int
    view: TissueView  # of that frame
    later: NDArray[np.bool_]  # the points that were measured after it

    @cached_property
    def points_px(self) -> Floats:
        """Each point's pixel, or NaN if its tissue was not recognised. This may track the video again."""
        pixels = np.full(self.anchors.shape, np.nan)
        placed = np.isfinite(self.anchors[:, 0])
        earlier = placed & ~self.later
        if earlier.any():
            pixels[earlier] = self.view.pixels_of(self.anchors[earlier])
        if (placed & self.later).any():
            pixels[placed & self.later] = self._track_later()[placed & self.later]
        return pixels

    def pixels_of(self, places: Floats) -> Floats:
        """The pixels of other places, such as an outline's. Each goes with the points round it."""
        wanted = as_anchors(places)
        pixels = np.full(wanted.shape, np.nan)
        placed = np.isfinite(self.anchors[:, 0])
        recognised = np.isfinite(self.points_px[:, 0])
        for piece in np.unique(wanted.piece):
            on_piece = placed & (self.anchors.piece == piece)
            if (on_piece & recognised).any():
                rows = wanted.piece == piece
                tissue = np.asarray(self.anchors)[on_piece]
                pixels[rows] = _beside(np.asarray(wanted)[rows], tissue, self.points_px[on_piece])
        return pixels

    def _track_later(self) -> Floats:
        """The reference frame's pixel for each point that was measured on tissue recognised from there."""
        tracker = TissueTracker()
        anchors = self.scan.no_anchors()
        view = None
        for frame in self.scan.frames():
            if frame.number == self.frame_number:
                tracker.update(frame.picture, frame.time_ns, frame.size)
                tracker.anchor(_grid_round(self.scan.in_video_px[self.later], frame.size), frame.time_ns)
                view = tracker.view
            elif frame.number > self.frame_number:
                self.scan.pin(tracker, frame, anchors)
        return view.pixels_of(anchors) if view else np.full(anchors.shape, np.nan)


def track_places(scan: FilmedScan, reference_frame: int | None) -> tuple[Anchors, ReferenceView | None]:
    """Each point's place on the tissue, and that tissue in the reference frame, which counts from 1.

    By default that is the last frame, and there is no view if it shows no tissue. Raises `InputError` if a
    frame that was named shows none.
    """
    tracker = TissueTracker()
    anchors = scan.no_anchors()
    later = np.zeros(len(anchors), bool)
    reference = None
    for frame in scan.frames():
        scan.pin(tracker, frame, anchors)
        if reference_frame is None or frame.number == reference_frame:
            view = tracker.view
            reference = ReferenceView(scan, anchors, frame.number, view, later) if view else None
        elif frame.number > reference_frame:
            later[frame.points] = True
    if reference is None and reference_frame:
        raise InputError(f"{scan.path}: frame {reference_frame} is past its end, or shows no tissue")
    return anchors, reference


def _grid_round(places_px: Floats, size: tuple[int, int]) -> Floats:
    """An even grid over these places and a margin, within a frame of this size."""
    low = np.maximum(places_px.min(axis=0) - _PIN_MARGIN_PX, 0)
    high = np.minimum(places_px.max(axis=0) + _PIN_MARGIN_PX, size)
    x, y = np.meshgrid(np.arange(low[0], high[0], _PIN_STEP_PX), np.arange(low[1], high[1], _PIN_STEP_PX))
    return np.column_stack([x.ravel(), y.ravel()])


def _beside(places: Floats, points: Floats, points_px: Floats) -> Floats:
    """Pixels for places on one piece of tissue, from its points and their pixels, of which some are NaN.

    A place keeps its offset from each of its nearest points, as turned and scaled by the view as a whole.
    It is NaN if one of those has no pixel, if they disagree as they do across a tear, or if they are far.
    """
    from scipy.spatial import KDTree

    ranks = list(range(1, min(_NEIGHBOURS, len(points)) + 1))
    distances, nearest = KDTree(points).query(np.nan_to_num(places), ranks)
    # As complex numbers, a turn and a scale are one factor.
    tissue = _as_complex(points)
    pixels = _as_complex(points_px)
    known = np.isfinite(pixels)
    spread = tissue[known] - tissue[known].mean()
    factor = np.vdot(spread, pixels[known]) / np.vdot(spread, spread) if spread.any() else 1
    guesses = pixels[nearest] + factor * (_as_complex(places)[:, None] - tissue[nearest])
    mean = guesses.mean(axis=1)
    agreed = (np.abs(guesses - mean[:, None]) <= _AGREED_PX).all(axis=1) & (distances[:, 0] <= _REACH_PX)
    return np.where(agreed[:, None], np.column_stack([mean.real, mean.imag]), np.nan)


def _as_complex(xy: Floats) -> NDArray[np.complex128]:
    return np.asarray(xy[:, 0] + 1j * xy[:, 1])
