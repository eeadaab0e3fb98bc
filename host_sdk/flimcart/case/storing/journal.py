"""Writes a case's maps into its recording as they grow, and reads them back after a crash.

Each note holds what has changed since the one before, so that nothing has to be tracked again. The first
note is whole. If the case is older than the recording, that note is all there is of its earlier part, so
a replay begins from it.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import msgpack

from flimcart.case.case import Case
from flimcart.case.judging import Judged
from flimcart.case.storing import stored
from flimcart.errors import RecordingError
from flimcart.recording.layout import inflate
from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder
from flimcart.tracking.stored import old_maps
from flimcart.tracking.tracker import TissueTracker

TOPIC = "map"
PERIOD_NS = 500_000_000


@dataclass
class _Written:
    """What one recording holds of one case so far."""

    recorder: Recorder
    case: Case
    inherited: bool  # the case had something in it before this recording began
    host_ns: int | None = None  # of the last note
    summary: stored.Note | None = None
    terms: stored.Note | None = None
    rows: list[int] = field(default_factory=list)  # of each scan
    findings: list[Judged | None] = field(default_factory=list)


class Journal:
    """Writes the notes, for whichever recorder and case it is given."""

    def __init__(self, tracker: TissueTracker) -> None:
        self._tracker = tracker
        self._written: _Written | None = None

    def attach(self, recorder: Recorder, case: Case, host_ns: int) -> _Written:
        """Begin on this recorder and case, if they are new, with a note of the case as it is.

        Call it before the case takes anything that this recorder saves too, or a replay has that twice.
        """
        written = self._written
        if written is None or written.recorder is not recorder or written.case is not case:
            written = _Written(recorder, case, inherited=not case.is_empty)
            self._written = written
            self._add_note(written, host_ns)
        return written

    def write(self, recorder: Recorder, case: Case, host_ns: int, *, at_once: bool = False) -> None:
        """Note what has changed, if PERIOD_NS has passed since the last note, or `at_once`."""
        written = self.attach(recorder, case, host_ns)
        if at_once or written.host_ns is None or abs(host_ns - written.host_ns) >= PERIOD_NS:
            self._add_note(written, host_ns)

    def _add_note(self, written: _Written, host_ns: int) -> None:
        case = written.case
        if case.is_empty:
            return
        is_first = written.host_ns is None
        tissue = self._tracker.snapshot(whole=is_first)
        if is_first and tissue is None:
            return
        summary = stored.summary_of(case)
        terms = stored.terms_of(case)
        finals = stored.final_findings(case)
        findings = stored.findings_of(finals, written.findings)
        if tissue is not None or findings or summary != written.summary or terms != written.terms:
            note = summary | {
                "first": is_first,
                "inherited": is_first and written.inherited,
                "terms": None if terms == written.terms else terms,
                "points": stored.points_of(case, written.rows),
                "findings": findings,
                "tissue": tissue,
            }
            written.recorder.add_note(TOPIC, zlib.compress(msgpack.packb(note), 1), host_ns)
        written.host_ns = host_ns
        written.summary = summary
        written.terms = terms
        written.rows = [len(scan.tissue.rows) for scan in case.scans]
        written.findings = finals


def _read_notes(recording: Recording) -> list[dict[str, Any]]:
    """The notes of the recording's last case. Raises RecordingError if it has none, or one is damaged."""
    notes: list[dict[str, Any]] = []
    with _reading(recording):
        for content, _ in recording.notes(TOPIC):
            note = msgpack.unpackb(inflate(content))
            if note["first"]:
                notes.clear()
            notes.append(note)
    if not notes:
        raise RecordingError(
            f"{recording.path}: it holds no map, as no overlay drew a scan while it was recorded: "
            "`flimcart render` can still draw it"
        )
    return notes


@contextmanager
def _reading(recording: Recording) -> Iterator[None]:
    """Turns whatever a damaged note raises into a RecordingError."""
    try:
        yield
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise RecordingError(
            f"{recording.path}: its map is damaged: `flimcart render` may still draw it"
        ) from error


def recorded_case(path: str | PathLike[str]) -> str:
    """The case whose map a recording holds. Give it to `connect`, so that its scan can be resumed.

    Raises RecordingError if the file holds no map, or a damaged one.
    """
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
    first = next(recording.notes(TOPIC), None)
    if first is None:
        return None
    with _reading(recording):
        content, _ = first
        note = msgpack.unpackb(inflate(content))
        if not note.get("inherited"):
            return None
        case = stored.read_case([note], still_running=True)
        tracker.restore([note["tissue"]])
    return case
