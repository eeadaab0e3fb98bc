"""What a host declares, and what its operator does. It goes into the recording, and a replay does it again.

Places run from 0 to 1 between the edges of the frame, or of its left eye.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgpack

from flimcart.errors import RecordingError
from flimcart.live import sightings
from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder

_FIELDS: dict[str, dict[str, type]] = {
    "crop": {"edges": tuple, "side_by_side": bool},
    "mark": {"text": str, "x": float, "y": float},
    "cavity": {"places": tuple},  # none clears the outline
    "tracing": {"on": bool, "kept": bool},
    "scale": {"places": tuple, "mm_per_height": tuple, "source": str},
    "cut_out": {"scan": int, "region": int},
}
_DEEDS = ("mark", "cavity", "tracing", "scale", "cut_out")
TOPICS = (*_FIELDS, sightings.TOPIC)


class Note(NamedTuple):
    """One declaration or deed. `_FIELDS` gives the fields of each topic."""

    topic: str
    fields: dict[str, Any]
    host_ns: int  # of the frame that it was made on


def write_note(recorder: Recorder, note: Note) -> None:
    """Put a note into a recording."""
    recorder.add_note(note.topic, msgpack.packb(note.fields), note.host_ns)


class ReplayedNotes:
    """A recording's notes, each given out once its time has come. A live cart has none."""

    def __init__(self, recording: Recording | None) -> None:
        self._crops = deque(_read(recording, "crop"))
        deeds = [note for topic in _DEEDS for note in _read(recording, topic)]
        self._deeds = deque(sorted(deeds, key=lambda note: note.host_ns))
        self.side_by_side = any(note.fields["side_by_side"] for note in self._crops)

    def crops(self, host_ns: int) -> Iterator[tuple[float, float, float, float]]:
        """The crops that the host had declared by this time, and that have not been replayed yet."""
        while self._crops and self._crops[0].host_ns <= host_ns:
            yield self._crops.popleft().fields["edges"]

    def deeds(self, host_ns: int) -> Iterator[Note]:
        """What the operator had done by this time, and has not been replayed yet."""
        while self._deeds and self._deeds[0].host_ns <= host_ns:
            yield self._deeds.popleft()


def _read(recording: Recording | None, topic: str) -> list[Note]:
    """A recording's notes of one topic. Raises RecordingError if any is damaged."""
    if recording is None:
        return []
    notes = []
    try:
        for content, host_ns in recording.notes(topic):
            fields = msgpack.unpackb(content, use_list=False)
            if not all(isinstance(fields[name], kind) for name, kind in _FIELDS[topic].items()):
                raise TypeError("a field has the wrong type")
            notes.append(Note(topic, fields, host_ns))
    except (ValueError, TypeError, KeyError) as error:
        raise RecordingError(
            f"{recording.path}: one of its {topic} notes is not as flimcart writes them"
        ) from error
    return notes
