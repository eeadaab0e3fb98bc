"""Runs the real `flimcartd` on the emulated hardware, and starts it again if it is killed."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tomli_w

from flimcart_kernel import InputError

_RESTART_S = 1.0
_EXIT_S = 4.0


def write_config(path: Path, config: dict[str, Any]) -> None:
    path.write_text(tomli_w.dumps(_without_none(config)), encoding="utf-8")


def _without_none(table: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in table.items() if value is not None}
    return {key: _without_none(value) if isinstance(value, dict) else value for key, value in kept.items()}


class FirmwareProcess:
    def __init__(self, command: Sequence[str], config: Path, on_start: Callable[[int], None]) -> None:
        self._command = [
            *(command or (sys.executable, "-m", "flimcart_firmware")),
            "--quiet",
            "--config",
            str(config),
        ]
        self._on_start = on_start
        self._restart_at_s: float | None = None
        self._kill_at_s: float | None = None
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        """Keep calling `supervise` while it is `running`, and answering it: it has lasers to turn off."""
        self._process.terminate()
        self._kill_at_s = time.monotonic() + _EXIT_S

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def supervise(self) -> None:
        now_s = time.monotonic()
        if self._kill_at_s is not None:
            if now_s > self._kill_at_s:
                self.kill()
        elif self._process.poll() == 1:
            raise InputError("the firmware failed, as it says above")
        elif not self.running:
            self._restart_at_s = self._restart_at_s or now_s + _RESTART_S
            if now_s >= self._restart_at_s:
                self._restart_at_s = None
                self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        self._on_start(self._process.pid)
