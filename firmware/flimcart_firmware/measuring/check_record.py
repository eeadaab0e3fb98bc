"""Keeps the latest dye check in the state folder, tied to its calibration, and tells when it has expired."""

import json
import logging
import os
import time
from dataclasses import asdict, replace
from pathlib import Path

from flimcart_firmware.drivers import Now
from flimcart_protocol import codec
from flimcart_protocol.messages import DyeCheck, Message

FILE_NAME = "check.json"
_FORMAT = 1
_FORMATS: dict[str, type[Message]] = {f"format {_FORMAT}": DyeCheck}
_CLOCKS_DIFFER_S = 3600.0  # the most by which a check may seem to lie in the future

log = logging.getLogger(__name__)


def save_check(folder: Path, check: DyeCheck, calibration_sha256: str) -> None:
    """A cut leaves this check or none: never an earlier pass in place of a failure."""
    path = folder / FILE_NAME
    path.unlink(missing_ok=True)
    with path.open("w", encoding="utf-8") as file:
        json.dump({"format": _FORMAT, "calibration_sha256": calibration_sha256, **asdict(check)}, file)
        file.flush()
        os.fsync(file.fileno())


class CheckRecord:
    """A box may have no calendar, so it takes the date from each host that connects.

    A wrong date can expire a check. While the firmware runs, it cannot make one last longer.
    """

    def __init__(self, folder: Path, valid_h: float, now: Now) -> None:
        self.valid_h, self._folder, self._now = valid_h, folder, now
        self.set_date(time.time())
        self._kept_ns = now()
        self._kept = self._load()

    @property
    def utc_s(self) -> float:
        return self._utc_at_zero_s + self._now() / 1e9

    def set_date(self, utc_s: float) -> None:
        self._utc_at_zero_s = utc_s - self._now() / 1e9

    def latest(self, calibration_sha256: str | None) -> DyeCheck | None:
        if self._kept is None or self._kept[1] != calibration_sha256:
            return None
        check, valid_s = self._kept[0], 3600 * self.valid_h
        fresh = -_CLOCKS_DIFFER_S <= self.utc_s - check.utc_s <= valid_s
        return (
            check if fresh and self._now() - self._kept_ns <= 1e9 * valid_s else replace(check, expired=True)
        )

    def keep(self, check: DyeCheck, calibration_sha256: str) -> None:
        """Slow. It holds until the next start even if it cannot be saved."""
        self._kept, self._kept_ns = (check, calibration_sha256), self._now()
        try:
            save_check(self._folder, check, calibration_sha256)
        except OSError as error:
            log.error("the dye check could not be saved: %s", error)

    def _load(self) -> tuple[DyeCheck, str] | None:
        try:
            stored = json.loads((self._folder / FILE_NAME).read_bytes())
            fields = {key: tuple(value) if type(value) is list else value for key, value in stored.items()}
            check = codec.from_map({**fields, "type": f"format {fields['format']}"}, _FORMATS)
            assert isinstance(check, DyeCheck)
            return check, str(fields["calibration_sha256"])
        except FileNotFoundError:
            return None
        except (OSError, ValueError, KeyError, AttributeError) as error:
            log.warning("%s cannot be read, so the cart needs a new dye check: %s", FILE_NAME, error)
            return None
