"""A recording's case, for `analyze`, `label` and `report`, which therefore always agree."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from flimcart.case.case import Case
from flimcart.case.point_rows import is_placed
from flimcart.case.scan_map import ScanMap
from flimcart.client.cart import connect
from flimcart.live.live_case import LiveCase
from flimcart.live.sightings import Sighting, Sightings
from flimcart.placing.placing import Frame
from flimcart.playback.play import replay_url
from flimcart.playback.stored_case import rows_in, stored_case, stored_sightings
from flimcart.recording.reader import Recording
from flimcart.recording.scans import RecordedScan, ScanKey, recorded_scans, total_points
from flimcart.tracking.anchors import UNNAMED, Anchors
from flimcart.video.source import VideoSource

OnFrame = Callable[[LiveCase, Frame, int], None]

_FEW_POINTS = 120  # so short a scan is not worth tracking the whole video for


@dataclass(frozen=True, eq=False)
class RecordedCase:
    """What the host knew when the recording ended, or would have if it had watched it all.

    `anchors` has a row for each point, in the order of `flimcart analyze`, and is NaN where a point has no
    place. There is more than one of `cases` only in a file from before a new case ended the recording.
    """

    cases: list[Case]
    scans: dict[ScanKey, RecordedScan]
    anchors: Anchors
    sightings: list[Sighting]  # in order of time
    as_stored: bool  # it is the host's own map, and nothing was tracked again

    def map_of(self, scan: RecordedScan) -> ScanMap | None:
        """The map that holds a recorded scan's points, with those of any scan that resumed it."""
        identifier, number = next(key for key, recorded in self.scans.items() if recorded is scan)
        for scan_map in _maps_of(self.cases):
            if scan_map.case == identifier and number in scan_map.numbers:
                return scan_map
        return None


def replay_case(
    path: str | PathLike[str], on_frame: OnFrame | None = None, *, afresh: bool = False
) -> RecordedCase:
    """A recording's case: the one that its host stored, if that is whole, and so what the surgeon was shown.

    Otherwise the video is tracked, and the points are placed as the overlay does it. With neither a stored
    map nor video, no point is placed.

    Args:
        path: the recording.
        on_frame: called with the live case, the frame and its `host_ns`, after each frame that is tracked.
        afresh: track any video and judge every scan by this release's rule, whatever the host stored.

    Raises:
        RecordingError: for a file that cannot be read.
    """
    with Recording(path) as recording:
        scans = recorded_scans(recording)
        has_video = bool(recording.frames_host_ns)
        case = None if afresh and has_video else stored_case(recording, scans)
        sightings = stored_sightings(recording) if case else []
    if case and afresh:
        case.judge_afresh()
    # Without a view of each scan, nothing could be drawn on its frames.
    if case and (not has_video or _shows_every_scan(sightings, scans)):
        return RecordedCase([case], scans, _anchors([case], scans), sightings, as_stored=True)
    cases, sightings = _track(Path(path), on_frame)
    return RecordedCase(cases, scans, _anchors(cases, scans), sightings, as_stored=False)


def _shows_every_scan(sightings: list[Sighting], scans: dict[ScanKey, RecordedScan]) -> bool:
    seen = {(sighting.case, sighting.scan) for sighting in sightings}
    return all(key in seen for key, scan in scans.items() if scan.points >= _FEW_POINTS)


def _track(path: Path, on_frame: OnFrame | None) -> tuple[list[Case], list[Sighting]]:
    """Play the recording to a live case. Returns each case that it held, and the views to draw them in."""
    url = replay_url(path)
    chooser = Sightings()
    sightings = []
    with connect(url) as cart:
        assert cart.recording is not None
        live = LiveCase(cart, cart.recording.crop)
        cases = [live.case]

        def note_case() -> None:
            if live.case is not cases[-1]:
                cases.append(live.case)

        if cart.recording.frames_host_ns:
            with VideoSource(url) as video:
                for frame, host_ns in video:
                    live.update(frame, host_ns)
                    note_case()
                    sighting = chooser.take(live.case, live.tracker, host_ns)
                    if sighting:
                        sightings.append(sighting)
                    if on_frame:
                        on_frame(live, frame, host_ns)
        live.take_events()
        while live.events:
            note_case()
            live.take_events()
        live.end_video()
    return [case for case in cases if not case.is_empty] or [live.case], sightings


def _anchors(cases: list[Case], scans: dict[ScanKey, RecordedScan]) -> Anchors:
    """The place of each of the recording's points, from the maps that hold them."""
    xy = np.full((total_points(scans), 2), np.nan)
    pieces = np.full(len(xy), UNNAMED)
    for scan_map in _maps_of(cases):
        for number in scan_map.numbers:
            scan = scans.get((scan_map.case, number))
            if scan is None:
                continue
            rows = rows_in(scan_map.tissue.rows, number, scan)
            rows = rows[is_placed(rows)]
            recording_rows = rows["index"].astype(np.int64) + (scan.first_row - scan.first_index)
            xy[recording_rows] = rows["xy"]
            pieces[recording_rows] = rows["piece"]
    return Anchors(xy, pieces)


def _maps_of(cases: list[Case]) -> list[ScanMap]:
    return [scan_map for case in cases for scan_map in case.scans]
