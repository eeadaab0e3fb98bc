"""`flimcart anonymise`: a copy of a recording that does not say who, when or where.

It copies only what it knows to be safe, so that nothing a later release or a host adds can slip through.
"""

import math
import secrets
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgpack

from flimcart.case.storing import journal
from flimcart.live import notes
from flimcart.recording import layout, timeline
from flimcart.recording.layout import Chunk, Kind, LinkDown, Opening
from flimcart.recording.reader import Recording
from flimcart.recording.scans import STATUS_KINDS
from flimcart.recording.video.segment_layout import decode_index
from flimcart_protocol.codes import State
from flimcart_protocol.messages import Hello, Message, Reply, Status, Welcome
from flimcart_tools.files.writing.outputs import Output

_ANONYMOUS = "anonymous"


def anonymise_recording(path: Path, output: Output) -> tuple[Counter[str], list[str]]:
    """Returns how much of each kind was left out, and the recording's flaws."""
    with Recording(path) as recording, output.draft() as draft, draft.open("wb") as file:
        copy = _Copy(recording)
        file.write(layout.PREFIX)
        file.writelines(copy.chunks())
        return copy.left_out, recording.flaws()


class _Copy:
    def __init__(self, recording: Recording) -> None:
        self.left_out: Counter[str] = Counter()
        self._recording = recording
        self._scans_ns = list(_scanning_spans_ns(recording))
        # A case's number stands in the hospital's report, and a host may have given a patient's in its place.
        self._cases: dict[str, str] = defaultdict(lambda: secrets.token_hex(4))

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
        match chunk.kind:
            case Kind.OPENING | Kind.MESSAGES:
                entries = layout.decode_messages(payload, layout.KINDS.values())
                return layout.encode_messages((self._message(each), host_ns) for each, host_ns in entries)
            case Kind.NOTE:
                return self._note(payload)
            case Kind.FRAME | Kind.SEGMENT if self._recording.opening.all_frames:
                return payload if self._is_of_a_scan(chunk, payload) else None
        return payload

    def _is_of_a_scan(self, chunk: Chunk, payload: bytes) -> bool:
        index = decode_index(payload) if chunk.kind == Kind.SEGMENT else None
        times_ns = [host_ns for host_ns, _ in index.frames] if index else [chunk.host_ns]
        if any(start <= min(times_ns) and max(times_ns) <= end for start, end in self._scans_ns):
            return True
        self.left_out["frames from outside the scans"] += len(times_ns)
        return False

    def _note(self, payload: bytes) -> bytes | None:
        name, _, content = payload.partition(b"\0")
        topic = name.decode(errors="replace")
        if topic == journal.TOPIC:
            if self._recording.version == 1:
                return None  # it holds small pictures of whatever the scope saw; a replay makes the map again
            note = msgpack.unpackb(layout.inflate(content), strict_map_key=False)
            for part in (note, *note["scans"]):
                part["case"] = self._case(part["case"])
            note["marks"] = [_without_text(mark, f"mark {mark['number']}") for mark in note["marks"]]
            return name + b"\0" + zlib.compress(msgpack.packb(note), 1)
        if topic in (*notes.TOPICS, timeline.TOPIC):
            note = _without_text(msgpack.unpackb(content), "")
            if "case" in note:
                note["case"] = self._case(note["case"])
            return name + b"\0" + bytes(msgpack.packb(note))
        self.left_out["notes of identity, or of the host's own"] += 1
        return None

    def _message(self, message: Message) -> Message:
        match message:
            case Opening():
                return replace(message, created_utc="", all_frames=False)
            case Hello():
                return replace(message, utc_s=None, case=self._case(message.case))
            case Welcome():
                return replace(message, serial=_ANONYMOUS, status=self._status(message.status))
            case Reply(status=Status() as status):
                return replace(message, status=self._status(status))
            case Status():
                return self._status(message)
            case LinkDown():
                return replace(message, reason="")  # it may name a device or an address
        return message

    def _status(self, status: Status) -> Status:
        return replace(
            status,
            case=self._cases[status.case],
            interrupted_case=self._case(status.interrupted_case),
            scan=status.scan and replace(status.scan, case=self._cases[status.scan.case]),
            check=status.check and replace(status.check, utc_s=0.0),
        )

    def _case(self, identifier: str | None) -> str | None:
        return identifier and self._cases[identifier]


def _scanning_spans_ns(recording: Recording) -> Iterator[tuple[int, float]]:
    """By the cart's state. A lost link ends a scan too, and no status may ever say so."""
    start_ns = None
    opening = recording.info, recording.started_host_ns
    for message, host_ns in (opening, *recording.messages(LinkDown, *STATUS_KINDS)):
        status = layout.status_in(message)
        if status and status.state == State.SCANNING:
            start_ns = host_ns if start_ns is None else start_ns
        elif start_ns is not None and (status or isinstance(message, LinkDown)):
            yield start_ns, host_ns
            start_ns = None
    if start_ns is not None:
        yield start_ns, math.inf


def _without_text(note: dict[str, Any], instead: str) -> dict[str, Any]:
    """An operator may have typed anything."""
    return note | {"text": instead} if "text" in note else note
