"""The service channel: a box's health, its log, and signed updates.

docs/integrator/service.md gives the exchange.
It needs no control of the cart, and is the same in every protocol version, so that any SDK can update
any box. Each request is sent again until the answer with its `request` comes. Repeats do no harm.
"""

from typing import Literal

from flimcart_protocol.codec import type_name
from flimcart_protocol.messages import Message

SERVICE_SESSION = 0xFFFF_FFFF  # the session number of its frames, both ways
UNKNOWN_SERIAL = "UNCONFIGURED"  # of a box whose config gives none

UpdateKind = Literal["firmware", "config"]
MAX_UPDATE_BYTES: dict[UpdateKind, int] = {"firmware": 512 << 20, "config": 1 << 20}


def signed_text(kind: UpdateKind, total_bytes: int, sha256: str) -> bytes:
    """The text that an update's Ed25519 signature signs. A box can check it before it takes the file."""
    return f"flimcart {kind} {total_bytes} {sha256}".encode()


class ServiceMessage(Message):
    request: int = 0


# From the host


class AskHealth(ServiceMessage):
    """Answered by `Health`."""


class AskLog(ServiceMessage):
    """Answered by `LogLines`: those from number `first` on, as many as fit."""

    first: int


class BeginUpdate(ServiceMessage):
    """Drops any transfer under way. This and the two below are answered by `Done`."""

    kind: UpdateKind
    total_bytes: int
    sha256: str
    signature: bytes


class UpdatePiece(ServiceMessage):
    offset: int
    data: bytes


class FinishUpdate(ServiceMessage):
    """The box then restarts, and `Health.update` tells what came of it."""


# From the box


class Done(ServiceMessage):
    """`error` is None if the request was carried out."""

    error: str | None = None
    detail: str = ""


class Fact(Message):
    name: str
    value: str


class UpdateOutcome(Message):
    """Of the latest update. `outcome` is "waiting", "on_trial", "kept" or "undone"."""

    attempt: int  # the `request` of its `BeginUpdate`
    outcome: str
    detail: str


class Health(ServiceMessage):
    """`state` is the cart's, or "starting" or "out_of_service". The rest is for people to read."""

    serial: str
    firmware_version: str
    state: str
    problems: tuple[str, ...]
    facts: tuple[Fact, ...]
    update: UpdateOutcome | None


class LogLines(ServiceMessage):
    """`first` is the number of the first line here, and `end` that of the next that the box will log."""

    first: int
    end: int
    lines: tuple[str, ...]


REQUESTS: dict[str, type[Message]] = {
    type_name(kind): kind for kind in (AskHealth, AskLog, BeginUpdate, UpdatePiece, FinishUpdate)
}
ANSWERS: dict[str, type[Message]] = {type_name(kind): kind for kind in (Done, Health, LogLines)}
