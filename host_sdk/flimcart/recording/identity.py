"""Who a case is of. It goes into the recording and its report, and nowhere else."""

from dataclasses import asdict, dataclass, fields
from typing import Self

import msgpack

TOPIC = "identity"
MAX_CHARACTERS = 64  # as DICOM allows for a patient's ID
SIDES = ("left", "right", "midline", "bilateral")


@dataclass(frozen=True, kw_only=True, repr=False)
class Identity:
    """Give it to `Cart.record` or `Recorder.identify`. It never reaches the box, a log or a watcher.

    Each field is optional, and is one line of up to 64 characters. `site` is the anatomical site, and `side`
    is left, right, midline or bilateral. Raises ValueError otherwise.

    >>> Identity(patient_id="0042", side="Left").side
    'left'
    """

    patient_id: str = ""
    accession_number: str = ""
    site: str = ""
    side: str = ""
    operator: str = ""

    def __post_init__(self) -> None:
        for field in fields(self):
            given = getattr(self, field.name)
            if not isinstance(given, str):
                raise ValueError(f"a case's {field.name} is text, so that no leading zero is lost")
            text = " ".join(given.split())
            if len(text) > MAX_CHARACTERS or not text.isprintable():
                raise ValueError(f"a case's {field.name} is one line of up to {MAX_CHARACTERS} characters")
            object.__setattr__(self, field.name, text.lower() if field.name == "side" else text)
        if self.side not in ("", *SIDES):
            raise ValueError(f"a case's side is one of {', '.join(SIDES)}")

    def __bool__(self) -> bool:
        return any(asdict(self).values())

    def __repr__(self) -> str:
        return "Identity(...)"  # so that no traceback or log shows it

    def to_bytes(self) -> bytes:
        """The content of its note in a recording."""
        return bytes(msgpack.packb(asdict(self)))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """The inverse of `to_bytes`."""
        return cls(**msgpack.unpackb(content))
