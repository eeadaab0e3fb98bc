"""A case's timeline: each command and fault, and each warning and finding as it was shown."""

import re
import sys
from collections.abc import Iterator
from typing import Literal, NamedTuple

from flimcart.live.notes import ReplayedNotes
from flimcart.recording.layout import LinkDown, status_in
from flimcart.recording.reader import Recording
from flimcart.recording.scans import STATUS_KINDS
from flimcart.recording.timeline import Shown, shown_in
from flimcart_protocol import messages

_COMMANDS: dict[type[messages.Message], str] = {
    messages.NewCase: "New case",
    messages.CaptureBackground: "Take a background",
    messages.Check: "Check the cart on a dye",
    messages.Sample: "Take raw shots",
    messages.StartScan: "Start a scan",
    messages.Stop: "Stop",
    messages.ProbeMoved: "The probe has moved",
    messages.ResetFault: "Reset the fault",
    messages.Upload: "Upload",
}


class Event(NamedTuple):
    host_ns: int
    kind: Literal["command", "refusal", "scan", "fault", "link", "warning", "warning_over", "finding", "mark"]
    text: str


def read_timeline(recording: Recording) -> list[Event]:
    shown = list(shown_in(recording))
    commands = [*_commands(recording), *_overlay_commands(recording)]
    return [*commands, *_cart_events(recording), *_warnings(shown), *_findings(shown)]


def in_words(name: str | None) -> str:
    return str(name).replace("_", " ")


def _commands(recording: Recording) -> Iterator[Event]:
    for command, host_ns in recording.messages(*_COMMANDS):
        match command:
            case messages.StartScan(resume=True):
                yield Event(host_ns, "command", "Resume the scan")
            case messages.StartScan(context=context):
                yield Event(host_ns, "command", f"Start a {context} scan")
            case messages.Upload(kind=kind, offset=offset):
                if not offset:
                    yield Event(host_ns, "command", f"Upload a {kind}")
            case _:
                yield Event(host_ns, "command", _COMMANDS[type(command)])


def _overlay_commands(recording: Recording) -> Iterator[Event]:
    """The operator's acts that change a finding. Of many scales, only one from a new source counts."""
    source = None
    for topic, fields, host_ns in ReplayedNotes(recording).deeds(sys.maxsize):
        if topic == "cavity":
            text = "Outline the cavity" if fields["places"] else "Clear the cavity's outline"
            yield Event(host_ns, "command", text)
        elif topic == "tracing" and fields["kept"]:
            yield Event(host_ns, "command", "Outline the cavity, as the beam traced it")
        elif topic == "scale" and fields["source"] != source:
            source = fields["source"]
            yield Event(host_ns, "command", f"Set the scale ({source})")


def _cart_events(recording: Recording) -> Iterator[Event]:
    """Lost links, refusals, faults and scans' ends, each when it was first told of."""
    opening = recording.info, recording.started_host_ns
    earlier_scan = recording.info.status.scan
    told: set[object] = {earlier_scan} if earlier_scan and earlier_scan.end else set()
    for message, host_ns in (opening, *recording.messages(LinkDown, *STATUS_KINDS)):
        if isinstance(message, LinkDown):
            yield Event(host_ns, "link", f"The link to the cart was lost {message.reason}".strip())
        elif isinstance(message, messages.Welcome) and message is not recording.info:
            yield Event(host_ns, "link", f"Connected again, to cart {message.serial}")
        elif isinstance(message, messages.Reply) and message.error:
            yield Event(host_ns, "refusal", message.detail or in_words(message.error))
        status = status_in(message)
        if status is None:
            continue
        fault = status.fault
        scan = status.scan
        if fault and (fault.cause, fault.device_ns) not in told:
            told.add((fault.cause, fault.device_ns))
            yield Event(host_ns, "fault", f"{in_words(fault.cause).capitalize()}: {fault.detail}")
        if scan and scan.end and scan not in told:
            told.add(scan)
            yield Event(host_ns, "scan", f"Scan {scan.resumes or scan.number} ended: {in_words(scan.end)}")


def _warnings(shown: list[tuple[Shown, int]]) -> Iterator[Event]:
    showing: dict[str, str] = {}
    for each, host_ns in shown:
        now = {_gist(text): text for _, text in each.warnings}
        for gist, text in showing.items():
            if gist not in now:
                yield Event(host_ns, "warning_over", text)
        for gist, text in now.items():
            if gist not in showing:
                yield Event(host_ns, "warning", text)
        showing = now


def _findings(shown: list[tuple[Shown, int]]) -> Iterator[Event]:
    """While only its figures change, a finding is given as it began and as it ended."""
    runs: list[list[Event]] = []  # of findings that differ only in their figures
    last = Shown()
    for each, host_ns in shown:
        if each.scan is None or (each.scan, each.finding) == (last.scan, last.finding):
            continue
        if (each.scan, _gist(each.finding)) != (last.scan, _gist(last.finding)):
            runs.append([])
        runs[-1].append(Event(host_ns, "finding", f"Scan {each.scan}. {each.finding}"))
        last = each
    for run in runs:
        yield run[0]
        if len(run) > 1:
            yield run[-1]


def _gist(text: str) -> str:
    """The text without its figures."""
    return re.sub(r"\d[\d.,]*", "", text)
