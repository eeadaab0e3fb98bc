"""Where an installed firmware keeps its releases, and the records that root and the daemon exchange.

Two releases may read each record, so keys are only ever added, with defaults.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import BaseModel

from flimcart_firmware.service.durable import write_whole
from flimcart_protocol.service import UpdateKind, UpdateOutcome

R = TypeVar("R", bound=BaseModel)


class Offer(BaseModel):
    """What the host said of the file that lies in the inbox."""

    attempt: int
    kind: UpdateKind
    total_bytes: int
    sha256: str
    signature_hex: str


class Attempt(BaseModel):
    """The latest update. Only root writes it."""

    number: int
    kind: UpdateKind
    outcome: Literal["waiting", "on_trial", "kept", "undone"]
    detail: str = ""
    release: str = ""
    over_usb: bool = True


class Verdict(BaseModel):
    """The daemon's word on its own trial."""

    attempt: int
    passed: bool
    detail: str = ""


@dataclass(frozen=True)
class Installation:
    """The daemon may write only to `inbox`. So it can offer root an update, but cannot install one."""

    home: Path

    @classmethod
    def of_this_program(cls) -> Self | None:
        release = this_release()
        if release and release.parent.name == "releases":
            return cls(release.parents[1])
        return None

    @property
    def inbox(self) -> Path:
        return self.home / "inbox"

    @property
    def offered_file(self) -> Path:
        return self.inbox / "update"

    @property
    def key(self) -> Path:
        return self.home / "update-key.pem"

    def read(self, kind: type[R]) -> R | None:
        """The record of this kind, or None if it is absent or cannot be read."""
        try:
            return kind.model_validate_json(self._path(kind).read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, record: BaseModel) -> None:
        write_whole(self._path(type(record)), record.model_dump_json().encode())

    def remove(self, kind: type[BaseModel]) -> None:
        self._path(kind).unlink(missing_ok=True)

    def verdict_on(self, attempt: Attempt) -> Verdict | None:
        verdict = self.read(Verdict)
        return verdict if verdict and verdict.attempt == attempt.number else None

    def trial_is_due(self) -> bool:
        attempt = self.read(Attempt)
        return (
            attempt is not None
            and attempt.outcome in ("waiting", "on_trial")
            and not self.verdict_on(attempt)
        )

    def outcome(self) -> UpdateOutcome | None:
        """What has become of the latest update, if there was one."""
        offer = self.read(Offer)
        if offer:
            return UpdateOutcome(attempt=offer.attempt, outcome="waiting", detail="")
        attempt = self.read(Attempt)
        if attempt is None:
            return None
        verdict = self.verdict_on(attempt)
        passed = attempt.outcome == "on_trial" and verdict and verdict.passed
        outcome = "kept" if passed else attempt.outcome
        return UpdateOutcome(attempt=attempt.number, outcome=outcome, detail=attempt.detail)

    def _path(self, kind: type[BaseModel]) -> Path:
        return (self.home if kind is Attempt else self.inbox) / f"{kind.__name__.lower()}.json"


def this_release() -> Path | None:
    """The unpacked bundle that is running, as its bin/flimcartd says. None after `pip install`."""
    folder = os.environ.get("FLIMCART_RELEASE")
    return Path(folder) if folder else None
