"""Keeps the latest dye check in the state folder, tied to its calibration, and tells when it has expired."""

import json
import logging
import time
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from flimcart_firmware.drivers import Now
from flimcart_firmware.service.durable import write_whole
from flimcart_protocol import codec
from flimcart_protocol.messages import DyeCheck, Message

FILE_NAME = "check.json"
_FORMAT = 1
_FORMATS: dict[str, type[Message]] = {f"format {_FORMAT}": DyeCheck}
_CLOCKS_DIFFER_S = 3600.0  # the most by which a check may seem to lie in the future
_SAVE_EVERY_S = 300.0  # the most age that a restart can forget

log = logging.getLogger(__name__)


def save_check(folder: Path, check: DyeCheck, calibration_sha256: str, age_s: float = 0.0) -> None:
    fields = {"format": _FORMAT, "calibration_sha256": calibration_sha256, "age_s": age_s, **asdict(check)}
    write_whole(folder / FILE_NAME, json.dumps(fields).encode())


@dataclass
class _Kept:
    check: DyeCheck
    calibration_sha256: str
    made_ns: float  # on the box's clock. It only ever moves back
    saved_age_s: float


class CheckRecord:
    """A box may have no calendar, so it takes the date from each host that connects.

    A check's age is the most that any date, or the box's own running time, has shown. It is saved as it
    grows. So a wrong date can expire a check, but neither a date nor a restart makes one younger.
    """

    def __init__(self, folder: Path, valid_h: float, now: Now, worker: Executor) -> None:
        self.valid_h = valid_h
        self._folder = folder
        self._now = now
        self._worker = worker
        self._kept = self._load()
        self.set_date(time.time())

    @property
    def utc_s(self) -> float:
        return self._utc_at_zero_s + self._now() / 1e9

    def set_date(self, utc_s: float) -> None:
        self._utc_at_zero_s = utc_s - self._now() / 1e9
        kept = self._kept
        if kept:
            kept.made_ns = min(kept.made_ns, self._now() - 1e9 * (utc_s - kept.check.utc_s))

    def latest(self, calibration_sha256: str | None) -> DyeCheck | None:
        """The latest check, if it was made with this calibration."""
        kept = self._kept
        if kept is None:
            return None
        self._grow_older(kept)
        if kept.calibration_sha256 != calibration_sha256:
            return None
        # Its age is unknown under such a date. A box with no calendar starts so, until a host connects.
        in_the_future = kept.check.utc_s > self.utc_s + _CLOCKS_DIFFER_S
        return replace(kept.check, expired=True) if in_the_future else kept.check

    def keep(self, check: DyeCheck, calibration_sha256: str) -> None:
        """Keep a new check, on the worker. If it cannot be saved, it holds until a restart."""
        self._kept = _Kept(check, calibration_sha256, self._now(), 0.0)
        self._save(withdraw_last=True)

    def _grow_older(self, kept: _Kept) -> None:
        if kept.check.expired:
            return
        age_s = (self._now() - kept.made_ns) / 1e9
        if age_s > 3600 * self.valid_h:
            kept.check = replace(kept.check, expired=True)
        if kept.check.expired or age_s > kept.saved_age_s + _SAVE_EVERY_S:
            kept.saved_age_s = age_s
            self._worker.submit(self._save, kept.check.expired)

    def _save(self, withdraw_last: bool) -> None:
        """With `withdraw_last`, a cut or a full disk leaves no check, and never an earlier pass."""
        kept = self._kept
        assert kept is not None
        if withdraw_last:
            with suppress(OSError):
                (self._folder / FILE_NAME).unlink()
        try:
            save_check(self._folder, kept.check, kept.calibration_sha256, kept.saved_age_s)
        except OSError as error:
            log.error("the dye check could not be saved: %s", error)

    def _load(self) -> _Kept | None:
        try:
            stored = json.loads((self._folder / FILE_NAME).read_bytes())
            fields = {key: tuple(value) if type(value) is list else value for key, value in stored.items()}
            check = codec.from_map({**fields, "type": f"format {fields['format']}"}, _FORMATS)
            assert isinstance(check, DyeCheck)
            age_s = float(stored.get("age_s", 0))
            return _Kept(check, str(fields["calibration_sha256"]), self._now() - 1e9 * age_s, age_s)
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
            log.warning("%s cannot be read, so the cart needs a new dye check: %s", FILE_NAME, error)
            return None
