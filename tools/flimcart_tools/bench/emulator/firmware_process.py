"""Runs the real `flimcartd` on the emulated hardware, and starts it again if it is killed."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w

from flimcart_kernel import InputError

_RESTART_S = 1.0
_EXIT_S = 4.0
_NOTICE_BYTES = 1 << 16


def write_config(path: Path, config: dict[str, Any]) -> None:
    path.write_text(tomli_w.dumps(_without_none(config)), encoding="utf-8")


def _without_none(table: dict[str, Any]) -> dict[str, Any]:
    """The table and those within it, less each key whose value is None, which TOML cannot write."""
    kept = {key: value for key, value in table.items() if value is not None}
    return {key: _without_none(value) if isinstance(value, dict) else value for key, value in kept.items()}


class FirmwareProcess:
    def __init__(self, command: Sequence[str], config: Path, on_start: Callable[[int], None]) -> None:
        """`command` runs the firmware, or is empty for this installation's. `on_start` gets each pid."""
        program = command or (sys.executable, "-m", "flimcart_firmware")
        self._command = [*program, "--quiet", "--config", str(config)]
        self._on_start = on_start
        # It listens as systemd does, because a firmware that cannot start stays up to say so.
        self._notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self._notices.bind("")  # Linux then chooses an abstract name
        self._has_served = False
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
        """Ask it to end. While it is `running`, go on answering it: it has lasers to turn off."""
        self._process.terminate()
        self._kill_at_s = time.monotonic() + _EXIT_S

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def supervise(self) -> None:
        """Start it again if it was killed, or kill it if it will not end. Raises InputError if it fails."""
        now_s = time.monotonic()
        if not self._has_served:
            self._await_service()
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

    def _await_service(self) -> None:
        with suppress(BlockingIOError):
            notice = self._notices.recv(_NOTICE_BYTES).decode()
            if notice.startswith("STATUS=out of service"):
                raise InputError(f"the firmware is {notice.removeprefix('STATUS=')}")
            if notice == "STATUS=in service":
                self._has_served = True
                self._notices.close()

    def _start(self) -> None:
        environment = dict(os.environ)
        if not self._has_served:
            environment["NOTIFY_SOCKET"] = f"@{self._notices.getsockname()[1:].decode()}"
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=environment
        )
        self._on_start(self._process.pid)
