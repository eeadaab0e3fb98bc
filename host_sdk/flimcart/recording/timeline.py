"""Keeps in a recording each warning and finding as it was shown. Commands are among its messages."""

from collections.abc import Iterator
from typing import NamedTuple

import msgpack

from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder

TOPIC = "shown"


class Shown(NamedTuple):
    """What the overlay said at one moment."""

    warnings: tuple[tuple[str, str], ...] = ()  # each one's kind and text, the most serious first
    scan: int | None = None
    verdict: str | None = None
    finding: str = ""  # in a line


class Timeline:
    """Writes a note whenever what is shown changes."""

    def __init__(self) -> None:
        self._written: tuple[Recorder, Shown] | None = None

    def write(self, recorder: Recorder, shown: Shown, host_ns: int) -> None:
        if self._written != (recorder, shown):
            self._written = recorder, shown
            recorder.add_note(TOPIC, msgpack.packb(shown._asdict()), host_ns)


def shown_in(recording: Recording) -> Iterator[tuple[Shown, int]]:
    """Each change in what was shown, with the `host_ns` of the first frame that showed it."""
    for content, host_ns in recording.notes(TOPIC):
        yield Shown(**msgpack.unpackb(content, use_list=False)), host_ns
