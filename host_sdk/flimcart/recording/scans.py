"""The scans in a recording, and the row that each of their points has in `flimcart analyze`."""

import math
from dataclasses import dataclass

from flimcart.errors import RecordingError
from flimcart.recording.layout import status_in
from flimcart.recording.reader import Recording
from flimcart_protocol.messages import Measurement, Reflection, Reply, Status, Welcome

MAX_POINTS = 5_000_000  # over 11 hours of scanning

ScanKey = tuple[str, int]  # the case, and the scan's number in it
STATUS_KINDS = (Status, Reply, Welcome)


@dataclass
class RecordedScan:
    """One scan of a recording. A lost point keeps its row, so rows run on from one scan to the next."""

    ordinal: int  # in the recording, from 1
    context: str
    status: Status  # as the scan began
    host_ns: int  # likewise
    map: int  # the ordinal of the scan that it carries on, or its own
    device_ns: int | None = None  # of its first point
    first_index: int = 0  # above 0 if recording began during the scan
    end_index: int = 0  # one past its last point's
    first_row: int = 0
    reflection: Reflection | None = None
    ended_host_ns: float = math.inf  # a later point of this number is another case's, whose start was lost
    end: str | None = None  # why it ended, if the recording says

    @property
    def points(self) -> int:
        return max(self.end_index - self.first_index, 0)

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.points)

    def row(self, index: int) -> int:
        return self.first_row + index - self.first_index

    def __str__(self) -> str:
        rows = f"points {self.rows.start} to {self.rows.stop - 1}" if self.points else "no points"
        return f"scan {self.ordinal} ({self.context}, {rows})"


def recorded_scans(recording: Recording) -> dict[ScanKey, RecordedScan]:
    """Every scan, in order. Raises RecordingError if they have more than MAX_POINTS points."""
    listing = _Listing(recording.info.status, recording.started_host_ns)
    for message, host_ns in recording.messages(Measurement, *STATUS_KINDS):
        status = status_in(message)
        if status:
            listing.add_status(status, host_ns)
        elif isinstance(message, Measurement):
            listing.add_point(message, host_ns)
    listing.number_rows()
    rows = total_points(listing.scans)
    if rows > MAX_POINTS:
        raise RecordingError(f"{recording.path}: it has {rows} points, past the limit of {MAX_POINTS}")
    return listing.scans


class _Listing:
    """Gathers the scans from a recording's messages. `opening` is the status as recording began."""

    def __init__(self, opening: Status, host_ns: int) -> None:
        self.scans: dict[ScanKey, RecordedScan] = {}
        self._opening = opening
        self._case = opening.case
        self._map_ordinals: dict[ScanKey, int] = {}  # by the scan that began each map
        self.add_status(opening, host_ns)

    def add_status(self, status: Status, host_ns: int) -> None:
        self._case = status.case
        scan = status.scan
        if scan is None:
            return
        key = (scan.case, scan.number)
        if key not in self.scans:
            if scan.end is not None:  # it was over before recording began
                return
            ordinal = len(self.scans) + 1
            map_ordinal = self._map_ordinals.setdefault((scan.case, scan.resumes or scan.number), ordinal)
            self.scans[key] = RecordedScan(ordinal, scan.context, status, host_ns, map_ordinal)
        recorded = self.scans[key]
        recorded.end_index = max(recorded.end_index, scan.points)
        if scan.end:
            recorded.end = recorded.end or scan.end
            recorded.ended_host_ns = min(recorded.ended_host_ns, host_ns)
        own_background = recorded.status.background
        background = status.background
        if own_background and background and own_background.tables_sha256 == background.tables_sha256:
            recorded.reflection = recorded.reflection or background.reflection

    def add_point(self, point: Measurement, host_ns: int) -> None:
        scan = self.scans.get((self._case, point.scan))
        if scan is None or host_ns > scan.ended_host_ns:
            return
        if scan.device_ns is None:
            scan.device_ns = point.device_ns
            scan.host_ns = host_ns
            if scan.status is self._opening:  # its earlier points came before the recording, and are no loss
                scan.first_index = max(point.index, 0)
        scan.end_index = max(scan.end_index, point.index + 1)

    def number_rows(self) -> None:
        rows = 0
        for scan in self.scans.values():
            if scan.status is self._opening and scan.device_ns is None:  # it ended as recording began
                scan.end_index = 0
            scan.first_row = rows
            rows += scan.points


def total_points(scans: dict[ScanKey, RecordedScan]) -> int:
    return sum(scan.points for scan in scans.values())
