"""A recording's case as its host stored it, which is what the surgeon was shown. Nothing is tracked."""

import bisect
import logging
from dataclasses import replace

import numpy as np

from flimcart.case.case import Case, row_of, state_terms
from flimcart.case.point_rows import Rows, is_placed
from flimcart.case.scan_map import HOST_LOST, ScanMap
from flimcart.case.storing import journal
from flimcart.case.tissue_map import TissueMap
from flimcart.errors import RecordingError
from flimcart.live import sightings
from flimcart.live.notes import ReplayedNotes
from flimcart.live.sightings import Sighting
from flimcart.recording.reader import Recording
from flimcart.recording.scans import RecordedScan, ScanKey
from flimcart_findings import is_cancer
from flimcart_protocol.codes import Ending
from flimcart_protocol.messages import Measurement

# With less of a scan than this, the host was overloaded or stopped, and the video can do better.
_LEAST_STORED = 0.9
_LEAST_PLACED = 0.5
_SAME_FRAME_NS = 15_000_000  # a host may have stamped one frame twice

log = logging.getLogger(__name__)


def stored_case(recording: Recording, scans: dict[ScanKey, RecordedScan]) -> Case | None:
    """None unless the recording's notes hold every one of its scans, or all but its last moments."""
    try:
        case = journal.stored_case(recording)
    except RecordingError as error:
        log.warning("%s", error)
        return None
    if case is None:
        return None
    maps = {(each.case, number): each for each in case.scans for number in each.numbers}
    missing: set[tuple[int, int]] = set()
    for key, scan in scans.items():
        if not scan.points:
            continue
        if key not in maps:
            return None
        rows = rows_in(maps[key].tissue.rows, key[1], scan)
        is_whole = len(rows) >= _LEAST_STORED * scan.points and is_placed(rows).mean() >= _LEAST_PLACED
        if recording.frames_host_ns and not is_whole:
            return None
        indices = np.setdiff1d(np.arange(scan.first_index, scan.end_index), rows["index"])
        missing.update((key[1], index) for index in indices.tolist())
    absent = [
        row_of(message, None)
        for message, _ in (recording.messages(Measurement) if missing else ())
        if isinstance(message, Measurement) and (message.scan, message.index) in missing
    ]
    for each in case.scans:
        _complete(each, scans, [row for row in absent if row["scan"][0] in each.numbers])
    return case


def rows_in(rows: Rows, number: int, scan: RecordedScan) -> Rows:
    """Those of a map's rows that are points of this recorded scan."""
    recorded = (rows["index"] >= scan.first_index) & (rows["index"] < scan.end_index)
    return np.asarray(rows[(rows["scan"] == number) & recorded])


def stored_sightings(recording: Recording) -> list[Sighting]:
    """Those whose frame is in the recording, at the size at which it was recorded."""
    times_ns = recording.frames_host_ns
    found = []
    for content, host_ns in recording.notes(sightings.TOPIC):
        number = bisect.bisect_left(times_ns, host_ns - _SAME_FRAME_NS)
        if number < len(times_ns) and times_ns[number] <= host_ns + _SAME_FRAME_NS:
            frame_ns = min(times_ns[number : number + 3], key=lambda each: abs(each - host_ns))
            try:
                found.append(Sighting.from_note(content, frame_ns))
            except (ValueError, TypeError) as error:
                raise RecordingError(
                    f"{recording.path}: a view note is not as flimcart writes them"
                ) from error
    frame = recording.frame(times_ns.index(found[0].host_ns)) if found else None
    if frame is None or any(each.size != found[0].size for each in found):
        return found
    eyes = 2 if ReplayedNotes(recording).side_by_side else 1
    return [replace(each, size=(frame.shape[1] // eyes, frame.shape[0])) for each in found]


def _complete(scan: ScanMap, scans: dict[ScanKey, RecordedScan], absent: list[Rows]) -> None:
    """Add what only the cart's messages tell: how the scan ended, and the points that the host never took."""
    for place, number in enumerate(scan.numbers):
        if recorded := scans.get((scan.case, number)):
            scan.measured[place] = max(scan.measured[place], recorded.end_index)
    last = scans.get((scan.case, scan.numbers[-1]))
    if last and scan.end == HOST_LOST:
        scan.end = last.end or Ending.CUT_SHORT
    if absent:
        rows = np.concatenate([scan.tissue.rows, *absent])
        whole = TissueMap(scan.tissue.terms)
        whole.numbering = scan.tissue.numbering
        whole.add(rows[np.lexsort((rows["index"], rows["scan"]))])
        scan.tissue = whole
        scan.points = len(rows)
        scan.uncalled = int(np.isnan(rows["score"]).sum())
        scan.unplaced = len(rows) - whole.points
        scan.unplaced_cancer = int((is_cancer(rows["score"]) & ~is_placed(rows)).sum())
    state_terms(scan)
