"""`flimcart anonymise`: a copy of a recording that does not say who, when or where.

It copies only what it knows to be safe, so that nothing a later release or a host adds can slip through.
"""

import hashlib
import math
import secrets
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgpack

from flimcart.case.storing import journal
from flimcart.live import notes
from flimcart.recording import layout, timeline
from flimcart.recording.layout import Chunk, Kind, LinkDown, Opening
from flimcart.recording.reader import Recording
from flimcart.recording.scans import STATUS_KINDS
from flimcart.recording.video.beam_watch import BeamWatch
from flimcart.recording.video.segment_layout import decode_index
from flimcart_kernel import Calibration, InputError, Model
from flimcart_protocol.codes import State
from flimcart_protocol.messages import Beam, Hello, Message, Reply, Status, Welcome
from flimcart_tools.files.writing.outputs import Output

_ANONYMOUS = "anonymous"
_WITHHELD = "its cause is left out of this copy"
_LONGEST_HIDDEN_NS = 1_000_000_000  # with no beam in view for longer, the scope may have been withdrawn


class _Span(NamedTuple):
    start_ns: int
    end_ns: float  # infinite if the recording ends first


def anonymise_recording(path: Path, output: Output) -> tuple[Counter[str], list[str]]:
    """Write the copy. Returns how much of each kind was left out, and the recording's flaws."""
    with Recording(path) as recording, output.draft() as draft, draft.open("wb") as file:
        copy = _Copy(recording)
        file.write(layout.PREFIX)
        file.writelines(copy.chunks())
        return copy.left_out, recording.flaws()


class _Copy:
    def __init__(self, recording: Recording) -> None:
        self.left_out: Counter[str] = Counter()
        self._recording = recording
        history: list[layout.Entry] = [(recording.info, recording.started_host_ns)]
        history += recording.messages(LinkDown, Beam, *STATUS_KINDS)
        statuses = list(filter(None, (layout.status_in(message) for message, _ in history)))
        self._scans = list(_scanning_spans(history))
        self._beam_hidden = list(_spans_with_no_beam(history))
        self._new_files = _files_without_serials(recording, statuses)
        # A failed dye check may name the detectors, and every reason for giving no calls then quotes it.
        self._failures = {each.check.summary for each in statuses if each.check and not each.check.passed}
        # A case's number stands in the hospital's report, and a host may have given a patient's in its place.
        self._new_cases: dict[str, str] = defaultdict(lambda: secrets.token_hex(4))

    def chunks(self) -> Iterator[bytes]:
        for chunk, payload in self._recording.chunks():
            try:
                cleaned = self._cleaned(chunk, payload)
            except (ValueError, TypeError, KeyError):
                self.left_out["damaged parts"] += 1
                continue
            if cleaned is not None:
                yield layout.encode_chunk(Kind(chunk.kind), chunk.host_ns, cleaned)

    def _cleaned(self, chunk: Chunk, payload: bytes) -> bytes | None:
        """The chunk's payload as the copy has it, or None to leave the chunk out."""
        match chunk.kind:
            case Kind.OPENING | Kind.MESSAGES:
                return layout.rewrite_messages(payload, self._message)
            case Kind.NOTE:
                return self._note(payload)
            case Kind.FILE:
                new_content = self._new_files.get(layout.file_name_in(payload))
                return layout.encode_file(new_content) if new_content else payload
            case Kind.FRAME | Kind.SEGMENT if self._recording.opening.all_frames:
                return payload if self._shows_only_a_scan(chunk, payload) else None
        return payload

    def _shows_only_a_scan(self, chunk: Chunk, payload: bytes) -> bool:
        index = decode_index(payload) if chunk.kind == Kind.SEGMENT else None
        times_ns = [host_ns for host_ns, _ in index.frames] if index else [chunk.host_ns]
        first_ns = min(times_ns)
        last_ns = max(times_ns)
        in_a_scan = any(span.start_ns <= first_ns and last_ns <= span.end_ns for span in self._scans)
        beam_hidden = any(span.start_ns <= last_ns and first_ns < span.end_ns for span in self._beam_hidden)
        if in_a_scan and not beam_hidden:
            return True
        self.left_out["frames from outside the scans, or with no beam in view"] += len(times_ns)
        return False

    def _note(self, payload: bytes) -> bytes | None:
        name, _, content = payload.partition(b"\0")
        topic = name.decode(errors="replace")
        if topic == journal.TOPIC:
            if self._recording.version == 1:
                return None  # it holds small pictures of whatever the scope saw; a replay makes the map again
            return name + b"\0" + self._map_note(content)
        if topic in (*notes.TOPICS, timeline.TOPIC):
            note = _with_text(msgpack.unpackb(content), "")
            if "case" in note:
                note["case"] = self._case(note["case"])
            return name + b"\0" + bytes(msgpack.packb(self._without_failures(note)))
        self.left_out["notes of identity, or of the host's own"] += 1
        return None

    def _map_note(self, content: bytes) -> bytes:
        note = msgpack.unpackb(layout.inflate(content), strict_map_key=False)
        for part in (note, *note["scans"]):
            part["case"] = self._case(part["case"])
        note["marks"] = [_with_text(mark, f"mark {mark['number']}") for mark in note["marks"]]
        return zlib.compress(msgpack.packb(self._without_failures(note)), layout.QUICK_DEFLATE)

    def _message(self, message: Message) -> Message:
        match message:
            case Opening():
                return replace(message, created_utc="", all_frames=False)
            case Hello():
                return replace(message, utc_s=None, case=self._case(message.case))
            case Welcome():
                return replace(message, serial=_ANONYMOUS, status=self._status(message.status))
            case Reply(status=Status() as status):
                detail = self._without_failures(message.detail)
                return replace(message, status=self._status(status), detail=detail)
            case Status():
                return self._status(message)
            case LinkDown():
                return replace(message, reason="")  # it may name a device or an address
        return message

    def _status(self, status: Status) -> Status:
        scan = status.scan
        if scan:
            scan = replace(
                scan, case=self._new_cases[scan.case], no_calls=self._without_failures(scan.no_calls)
            )
        check = status.check
        if check:
            check = replace(check, utc_s=0.0, summary=self._without_failures(check.summary))
        return replace(
            status,
            case=self._new_cases[status.case],
            interrupted_case=self._case(status.interrupted_case),
            scan=scan,
            check=check,
            no_calls=self._without_failures(status.no_calls),
            calibration_sha256=self._file_name(status.calibration_sha256),
            model_sha256=self._file_name(status.model_sha256),
        )

    def _case(self, identifier: str | None) -> str | None:
        return self._new_cases[identifier] if identifier else identifier

    def _file_name(self, sha256: str | None) -> str | None:
        if sha256 is None or sha256 not in self._new_files:
            return sha256
        return _sha256(self._new_files[sha256])

    def _without_failures(self, value: Any) -> Any:
        """A text, or a note's lists and maps of them, with each failed dye check's words taken out."""
        if not self._failures:
            return value
        if isinstance(value, dict):
            return {key: self._without_failures(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self._without_failures(each) for each in value]
        if isinstance(value, str):
            for summary in self._failures:
                value = value.replace(summary, _WITHHELD)
        return value


def _files_without_serials(recording: Recording, statuses: list[Status]) -> dict[str, bytes]:
    """The new content of each saved file that has to change, by its SHA-256.

    A calibration names its detectors, which are often named after their cart. A model names the calibrations
    that it was trained with, and must go on naming this one. No number in either changes.
    """
    new_files = {}
    try:
        for name, content in _saved(recording, {each.calibration_sha256 for each in statuses}):
            calibration = Calibration.from_bytes(content)
            detectors = [
                replace(detector, serial=f"{_ANONYMOUS}-{channel}")
                for channel, detector in enumerate(calibration.detectors, 1)
            ]
            new_files[name] = replace(calibration, detectors=tuple(detectors)).to_bytes()
        new_names = {name: _sha256(content) for name, content in new_files.items()}
        for name, content in _saved(recording, {each.model_sha256 for each in statuses}):
            model = Model.from_bytes(content)
            if new_names.keys() & set(model.calibrations):
                new_files[name] = _trained_with(model, new_names).to_bytes()
    except InputError as error:
        raise InputError(f"{recording.path}: a file saved in it cannot be made anonymous: {error}") from error
    return new_files


def _saved(recording: Recording, names: set[str | None]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each of these files that the recording holds."""
    for name in names:
        content = recording.file(name)
        if name and content:
            yield name, content


def _trained_with(model: Model, new_names: dict[str, str]) -> Model:
    """The model, and those of its sites, with their calibrations renamed."""
    calibrations = tuple(new_names.get(name, name) for name in model.calibrations)
    sites = {site: _trained_with(own, new_names) for site, own in model.sites.items()}
    return replace(model, calibrations=calibrations, sites=sites)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _scanning_spans(history: list[layout.Entry]) -> Iterator[_Span]:
    """When the cart was scanning. A lost link ends a scan too, and no status may ever say so."""
    start_ns = None
    for message, host_ns in history:
        status = layout.status_in(message)
        if status and status.state == State.SCANNING:
            if start_ns is None:
                start_ns = host_ns
        elif start_ns is not None and (status or isinstance(message, LinkDown)):
            yield _Span(start_ns, host_ns)
            start_ns = None
    if start_ns is not None:
        yield _Span(start_ns, math.inf)


def _spans_with_no_beam(history: list[layout.Entry]) -> Iterator[_Span]:
    """When the box looked for a scan's beam in vain for long."""
    beam = BeamWatch()
    scanning = False
    start_ns = None
    for message, host_ns in history:
        beam.add_message(message)
        status = layout.status_in(message)
        if status:
            scanning = status.state == State.SCANNING
        hidden = scanning and beam.is_missing
        if hidden and start_ns is None:
            start_ns = host_ns
        elif not hidden and start_ns is not None:
            if host_ns - start_ns > _LONGEST_HIDDEN_NS:
                yield _Span(start_ns, host_ns)
            start_ns = None
    if start_ns is not None:
        yield _Span(start_ns, math.inf)


def _with_text(note: dict[str, Any], text: str) -> dict[str, Any]:
    """The note with this in place of any text of its own, since an operator may have typed anything."""
    return note | {"text": text} if "text" in note else note
