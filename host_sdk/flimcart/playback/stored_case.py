"""A recording's case as its host stored it, which is what the surgeon was shown. Nothing is tracked."""

import bisect
import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flimcart.case.case import Case
from flimcart.case.point_rows import Row, Rows, as_rows, is_placed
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
    """The host's case, or None unless its notes hold every recorded scan, but for its last moments."""
    try:
        case = journal.stored_case(recording)
    except RecordingError as error:
        log.warning("%s", error)
        return None
    if case is None:
        return None
    maps = {(scan_map.case, number): scan_map for scan_map in case.scans for number in scan_map.numbers}
    missing: set[tuple[int, int]] = set()  # each point's scan and index
    for (identifier, number), scan in scans.items():
        if not scan.points:
            continue
        if (identifier, number) not in maps:
            return None
        rows = rows_in(maps[identifier, number].tissue.rows, number, scan)
        is_whole = len(rows) >= _LEAST_STORED * scan.points and is_placed(rows).mean() >= _LEAST_PLACED
        if recording.frames_host_ns and not is_whole:
            return None
        indices = np.setdiff1d(np.arange(scan.first_index, scan.end_index), rows["index"])
        missing.update((number, index) for index in indices.tolist())
    absent = _rows_of(missing, recording)
    for scan_map in case.scans:
        _complete(scan_map, scans, absent[np.isin(absent["scan"], scan_map.numbers)])
    return case


def rows_in(rows: Rows, number: int, scan: RecordedScan) -> Rows:
    """Those of a map's rows that are points of this recorded scan."""
    recorded = (rows["index"] >= scan.first_index) & (rows["index"] < scan.end_index)
    return np.asarray(rows[(rows["scan"] == number) & recorded])


def stored_sightings(recording: Recording) -> list[Sighting]:
    """The host's sightings whose frame is in the recording, at the size at which that was recorded."""
    times_ns = recording.frames_host_ns
    found = []
    for content, host_ns in recording.notes(sightings.TOPIC):
        frame_ns = _frame_at(host_ns, times_ns)
        if frame_ns is None:
            continue
        try:
            found.append(Sighting.from_note(content, frame_ns))
        except (ValueError, TypeError) as error:
            raise RecordingError(f"{recording.path}: a view note is not as flimcart writes them") from error
    frame = recording.frame(times_ns.index(found[0].host_ns)) if found else None
    if frame is None or any(sighting.size != found[0].size for sighting in found):
        return found
    eyes = 2 if ReplayedNotes(recording).side_by_side else 1
    height, width = frame.shape[:2]
    return [replace(sighting, size=(width // eyes, height)) for sighting in found]


def _frame_at(host_ns: int, times_ns: Sequence[int]) -> int | None:
    """The time of the recorded frame that a note of this time was made on, if there is one."""
    first = bisect.bisect_left(times_ns, host_ns - _SAME_FRAME_NS)
    end = bisect.bisect_right(times_ns, host_ns + _SAME_FRAME_NS)
    return min(times_ns[first:end], key=lambda frame_ns: abs(frame_ns - host_ns), default=None)


def _rows_of(wanted: set[tuple[int, int]], recording: Recording) -> Rows:
    """Rows with no places for these points of the recording, each named by its scan and index."""
    rows = []
    if wanted:
        for message, _ in recording.messages(Measurement):
            if isinstance(message, Measurement) and (message.scan, message.index) in wanted:
                rows.append(Row.of(message, None))
    return as_rows(rows)


def _complete(scan: ScanMap, scans: dict[ScanKey, RecordedScan], absent: Rows) -> None:
    """Add what only the cart's messages tell: how the scan ended, and the points that the host never took.

    If that changes anything, the host's finding is no longer the scan's, and it is judged again.
    """
    for index, number in enumerate(scan.numbers):
        recorded = scans.get((scan.case, number))
        if recorded:
            scan.measured[index] = max(scan.measured[index], recorded.end_index)
    last = scans.get((scan.case, scan.numbers[-1]))
    if last and scan.end == HOST_LOST:
        scan.end = last.end or Ending.CUT_SHORT
    if len(absent):
        rows = np.concatenate([scan.tissue.rows, absent])
        whole = TissueMap(scan.tissue.terms)
        whole.numbering = scan.tissue.numbering
        whole.add(rows[np.lexsort((rows["index"], rows["scan"]))])
        scan.tissue = whole
        scan.points = len(rows)
        scan.uncalled = int(np.isnan(rows["score"]).sum())
        scan.unplaced = len(rows) - whole.points
        scan.unplaced_cancer = int((is_cancer(rows["score"]) & ~is_placed(rows)).sum())
    scan.state_terms()
