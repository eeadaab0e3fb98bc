"""Writes a case's maps into its recording as they grow, and reads them back after a crash.

Each note holds what has changed since the one before, so that nothing has to be tracked again. The first
note is whole. If the case is older than the recording, that note is all there is of its earlier part, so
a replay begins from it.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any

import msgpack

from flimcart.case.case import Case
from flimcart.case.storing import stored
from flimcart.errors import RecordingError
from flimcart.recording.layout import inflate
from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder
from flimcart.tracking.stored import old_maps
from flimcart.tracking.tracker import TissueTracker

TOPIC = "map"
PERIOD_NS = 500_000_000


class Journal:
    def __init__(self, tracker: TissueTracker) -> None:
        self._tracker = tracker
        self._target: tuple[Recorder, Case] | None = None
        self._inherited = False  # the case had something in it before this recording began
        self._written_ns: int | None = None
        self._rows: list[int] = []  # written, of each scan
        self._summary: object = None
        self._terms: object = None

    def attach(self, recorder: Recorder, case: Case, host_ns: int) -> None:
        """Call it before the case takes anything that this recorder saves too, or a replay has that twice."""
        if self._target != (recorder, case):
            self._target = recorder, case
            self._inherited = not case.is_empty
            self._written_ns = None
            self._rows = []
            self._terms = None
            self.write(recorder, case, host_ns)

    def write(self, recorder: Recorder, case: Case, host_ns: int, *, at_once: bool = False) -> None:
        if self._target != (recorder, case):
            self.attach(recorder, case, host_ns)
        first = self._written_ns is None
        due = at_once or self._written_ns is None or abs(host_ns - self._written_ns) >= PERIOD_NS
        if case.is_empty or not due:
            return
        tissue = self._tracker.snapshot(whole=first)
        summary = stored.summary_of(case)
        terms = stored.terms_of(case)
        if tissue is None and (first or (summary, terms) == (self._summary, self._terms)):
            return
        note = summary | {
            "first": first,
            "inherited": first and self._inherited,
            "terms": None if terms == self._terms else terms,
            "points": stored.points_of(case, self._rows),
            "tissue": tissue,
        }
        recorder.add_note(TOPIC, zlib.compress(msgpack.packb(note), 1), host_ns)
        self._written_ns = host_ns
        self._summary = summary
        self._terms = terms
        self._rows = [len(scan.tissue.rows) for scan in case.scans]


def _read_notes(recording: Recording) -> list[dict[str, Any]]:
    """Those of the recording's last case."""
    notes: list[dict[str, Any]] = []
    with _reading(recording):
        for content, _ in recording.notes(TOPIC):
            note = msgpack.unpackb(inflate(content))
            notes = [note] if note["first"] else [*notes, note]
    if not notes:
        raise RecordingError(
            f"{recording.path}: it holds no map, as no overlay drew a scan while it was recorded: "
            "`flimcart render` can still draw it"
        )
    return notes


@contextmanager
def _reading(recording: Recording) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise RecordingError(
            f"{recording.path}: its map is damaged: `flimcart render` may still draw it"
        ) from error


def recorded_case(path: str | PathLike[str]) -> str:
    """The case whose map a recording holds. Give it to `connect`, so that its scan can be resumed."""
    with Recording(path) as recording, _reading(recording):
        return str(_read_notes(recording)[-1]["case"])


def restore(recording: Recording, tracker: TissueTracker) -> Case:
    """The recording's case. The tracker then knows its tissue, and is unchanged if this raises."""
    notes = _read_notes(recording)
    with _reading(recording):
        case = stored.read_case(notes)
        snapshots = [note["tissue"] if "version" in note else old_maps.upgrade(note) for note in notes]
        tracker.restore([snapshot for snapshot in snapshots if snapshot])
    tracker.keep_only(case.lasting_anchors())
    return case


def stored_case(recording: Recording) -> Case | None:
    """The case as the recording's last note left it. None with no notes, or with those of version 1."""
    if next(recording.notes(TOPIC), None) is None:
        return None
    notes = _read_notes(recording)
    with _reading(recording):
        return stored.read_case(notes) if "version" in notes[-1] else None


def inheritance(recording: Recording, tracker: TissueTracker) -> Case | None:
    """The case as a recording found it, if it had begun already. The tracker then knows its tissue."""
    with _reading(recording):
        for content, _ in recording.notes(TOPIC):
            note = msgpack.unpackb(inflate(content))
            if not note.get("inherited"):
                break
            case = stored.read_case([note], still_running=True)
            tracker.restore([note["tissue"]])
            return case
    return None
