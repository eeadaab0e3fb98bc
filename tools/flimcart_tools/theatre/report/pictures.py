"""Draws each scan's finding on the recorded frame that shows the most of it."""

from dataclasses import dataclass

from flimcart.case.case import Case
from flimcart.case.scan_map import ScanMap
from flimcart.drawing.captions import Picture
from flimcart.drawing.figure import Figure
from flimcart.drawing.overlay import Overlay
from flimcart.live.sightings import Sighting
from flimcart.playback.recorded_case import RecordedCase
from flimcart.recording.reader import Recording
from flimcart.tracking.tissue_view import TissueView
from flimcart_tools.files.replaying import replayed

_AS_GOOD = 0.97  # a later frame that shows nearly as much is the better one
_MARK_WORTH = 0.1  # of the map


@dataclass(frozen=True, eq=False)
class BestFrame:
    host_ns: int
    view: TissueView
    shown_points: float  # about how many of the map's points it shows


def replay_for_pictures(
    recording: Recording, *, afresh: bool
) -> tuple[RecordedCase, dict[ScanMap, BestFrame]]:
    """The recording's case, and the best frame of each scan that has any."""
    recorded = replayed(recording.path, afresh=afresh)
    best = {}
    for case in recorded.cases:
        for scan in case.scans:
            own = [
                each for each in recorded.sightings if each.case == scan.case and each.scan in scan.numbers
            ]
            if own:
                best[scan] = _best_frame(own)
    return recorded, best


def draw_scan(
    recording: Recording, case: Case, scan: ScanMap, best: BestFrame, *, simulated: bool
) -> Picture | None:
    """The scan's picture: the left eye, with the case as it stood when this scan was over."""
    frame = recording.frame(recording.frames_host_ns.index(best.host_ns))
    if frame is None:
        return None
    width, height = best.view.size
    picture = frame[:height, :width].copy()
    Overlay().draw_case(picture, case.snapshot(up_to=scan), best.view)
    Figure(simulated=simulated).draw((width, height)).blend_into(picture)
    return picture


def _best_frame(sightings: list[Sighting]) -> BestFrame:
    worths = [each.shown_points * (1 + _MARK_WORTH * each.marks) for each in sightings]
    least_worth = _AS_GOOD * max(worths)
    good = [each for each, worth in zip(sightings, worths, strict=True) if worth >= least_worth]
    latest = good[-1]
    return BestFrame(latest.host_ns, latest.view(), latest.shown_points)
