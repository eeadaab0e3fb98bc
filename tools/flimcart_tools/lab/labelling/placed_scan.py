"""Where each scan's points lie in some of a recording's frames."""

import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from flimcart.drawing.captions import Picture
from flimcart.recording.reader import Recording
from flimcart.recording.scans import RecordedScan, ScanKey
from flimcart.tracking.tissue_view import Positions, TissueView
from flimcart_tools.files.replaying import replayed
from flimcart_tools.lab.labelling.reference_picture import Shown

MAX_REFERENCES = 4  # of one scan

_SAMPLE_POINTS = 400  # by which frames are chosen
_WORTH_A_FRAME = 0.05  # of the placed points


@dataclass(frozen=True, eq=False)
class Reference:
    """A frame that could be painted."""

    placed: "PlacedScan"
    number: int  # among the recording's frames
    time_s: float  # since the scan began
    view: TissueView

    def pixels(self, every: int = 1) -> Positions:
        """Where the frame shows the scan's points, or every few of them. NaN for those that it does not."""
        anchors = self.placed.anchors[::every]
        xy = np.full(anchors.shape, np.nan)
        known = np.isfinite(anchors[:, 0])
        if known.any():
            xy[known] = self.view.pixels_of(anchors[known])
        inside = ((xy >= -0.5) & (xy < np.subtract(self.view.size, 0.5))).all(axis=1, keepdims=True)
        return np.where(inside, xy, np.nan)

    def shown(self) -> Shown:
        scan = self.placed.scan
        title = f"scan {scan.ordinal}, {scan.context}, at {max(self.time_s, 0):.1f} s"
        return Shown(self.pixels(), title, scan.status.simulated)

    def frame(self, recording: Recording) -> Picture | None:
        """Its picture, which of two eyes is the left's. None if it is damaged."""
        frame = recording.frame(self.number)
        return None if frame is None else frame[:, : self.view.size[0]]


@dataclass(eq=False)
class PlacedScan:
    scan: RecordedScan
    anchors: Positions  # a row for each point, NaN if it is unplaced
    candidates: list[Reference] = field(default_factory=list)  # in order of time

    @property
    def placed_points(self) -> int:
        return int(np.isfinite(self.anchors[:, 0]).sum())

    def references(self, at_s: float | None = None) -> list[Reference]:
        """The frame nearest a time, or else the few that between them show nearly all of the points.

        Those are taken one by one, each the frame that shows most of the points that are left.
        """
        if at_s is not None:
            return [min(self.candidates, key=lambda each: abs(each.time_s - at_s))]
        every = max(len(self.anchors) // _SAMPLE_POINTS, 1)
        latest_first = self.candidates[::-1]  # the beam has gone out by the last
        shows = np.array([np.isfinite(each.pixels(every)[:, 0]) for each in latest_first])
        left = shows.any(axis=0)
        worthwhile = _WORTH_A_FRAME * left.sum()
        chosen: list[Reference] = []
        while len(chosen) < MAX_REFERENCES:
            gains = (shows & left).sum(axis=1)
            best = int(gains.argmax())
            if chosen and gains[best] <= worthwhile:
                break
            chosen.append(latest_first[best])
            left = left & ~shows[best]
        return chosen


def place_scans(recording: Recording, chosen: Iterable[ScanKey]) -> list[PlacedScan]:
    """Those of the chosen scans that have a placed point, exactly as the overlay places them."""
    case = replayed(recording.path)
    placed = []
    for key in chosen:
        scan = case.scans[key]
        own = PlacedScan(scan, case.anchors[scan.rows])
        for sighting in case.sightings:
            if (sighting.case, sighting.scan) == key:
                number = bisect.bisect_left(recording.frames_host_ns, sighting.host_ns)
                time_s = (sighting.host_ns - scan.host_ns) / 1e9
                own.candidates.append(Reference(own, number, time_s, sighting.view(masks_instruments=False)))
        if own.placed_points and own.candidates:
            placed.append(own)
    return placed
