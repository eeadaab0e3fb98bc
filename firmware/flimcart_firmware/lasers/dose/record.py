"""Keeps the present spot's UV dose in the state folder, so that a restart of the box does not forget it."""

import logging
import math
from concurrent.futures import Executor
from functools import partial
from pathlib import Path

from flimcart_firmware.service.durable import write_whole

FILE_NAME = "dose.txt"
_STEPS = 8  # the dose is rounded up to these, so that the disk is ahead of the light and seldom written

log = logging.getLogger(__name__)


def _content(steps: int) -> bytes:
    return f"format 1: {steps}/{_STEPS} of the UV limit\n".encode()


class DoseRecord:
    """`share` is what the file holds. One that cannot be read counts as a spot at its limit."""

    def __init__(self, folder: Path, worker: Executor) -> None:
        self._path = folder / FILE_NAME
        self._worker = worker
        self._steps = self._load()

    @property
    def share(self) -> float:
        return self._steps / _STEPS

    def keep(self, share: float) -> None:
        """Store the dose, on the worker, if it has reached another step. Call it on every pass."""
        steps = min(math.ceil(share * _STEPS - 1e-9), _STEPS)
        if steps != self._steps:
            self._steps = steps
            self._worker.submit(partial(self._save, steps))

    def _save(self, steps: int) -> None:
        try:
            write_whole(self._path, _content(steps))
        except OSError as error:
            log.error("the UV dose could not be saved: %s", error)

    def _load(self) -> int:
        contents = [_content(steps) for steps in range(_STEPS + 1)]
        try:
            return contents.index(self._path.read_bytes())
        except FileNotFoundError:
            return 0
        except (OSError, ValueError):
            log.warning("%s cannot be read, so the probe must be moved before any light", FILE_NAME)
            return _STEPS
