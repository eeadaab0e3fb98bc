"""The two laser controllers, on pseudo-terminals, as slow as the real ones.

They follow the same public sources as the drivers, so they cannot show a mistake in those sources.
"""

import os
import time
import tty
from abc import ABC, abstractmethod
from contextlib import suppress


class Pty:
    """The emulator's end of a serial line, with the other end at `path`."""

    def __init__(self) -> None:
        # The far end stays open here too, so that the line keeps its settings between its users.
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        os.set_blocking(self._near, False)
        self.path = os.ttyname(self._far)

    def fileno(self) -> int:
        return self._near

    def read(self) -> bytes:
        try:
            return os.read(self._near, 65536)
        except BlockingIOError:
            return b""

    def write(self, data: bytes | bytearray) -> int:
        with suppress(BlockingIOError):
            return os.write(self._near, data)
        return 0

    def close(self) -> None:
        os.close(self._near)
        os.close(self._far)


class Controller(Pty, ABC):
    """A command that comes too soon after the last is ignored, and counted in `rushed`."""

    COMMAND_GAP_S: float
    EMISSION_DELAY_S: float

    def __init__(self, speed: float = 1.0) -> None:
        super().__init__()
        self.gap_s = self.COMMAND_GAP_S / speed
        self.silent = False
        self.error = 0
        self.interlock_closed = True
        self.rushed = 0
        self.trouble_shown_s: float | None = None  # when a poll first met the error or the silence
        self._delay_s = self.EMISSION_DELAY_S / speed
        self._on_at_s: float | None = None
        self._heard_s = -self.gap_s
        self._partial = b""

    @property
    def head_on(self) -> bool:
        """An error leaves it on, which is the worse case for the firmware."""
        if not self.interlock_closed:
            self._on_at_s = None
        return self._on_at_s is not None and time.monotonic() >= self._on_at_s

    def serve(self) -> None:
        *lines, self._partial = (self._partial + self.read()).split(b"\r")
        for line in lines:
            now_s = time.monotonic()
            if self.silent:
                self.trouble_shown_s = self.trouble_shown_s or now_s
            elif now_s - self._heard_s < self.gap_s:
                self.rushed += 1
            else:
                self._heard_s = now_s
                self.write(self._answer(line.decode("ascii", "replace").strip()).encode("ascii", "replace"))

    def _switch(self, on: bool) -> None:
        self._on_at_s = (self._on_at_s or time.monotonic() + self._delay_s) if on else None

    def _shown_error(self) -> int:
        if self.error:
            self.trouble_shown_s = self.trouble_shown_s or time.monotonic()
        return self.error

    @abstractmethod
    def _answer(self, command: str) -> str: ...


class TeemController(Controller):
    COMMAND_GAP_S = 1.0
    EMISSION_DELAY_S = 5.0

    def _answer(self, command: str) -> str:
        match command.replace("_", " ").split():
            case ["SSSD", "0" | "1" as on]:
                self._switch(on == "1")
                return f"SSSD_{on}\n>"
            case ["GSER"]:
                errors = (0 if self.interlock_closed else 4, self._shown_error(), 0)
                return f"GSER_{bytes((*errors, 0, 4 | self.head_on, 0)).hex('_').upper()}\n>"
        return "\n>"


class CoboltController(Controller):
    COMMAND_GAP_S = 0.1
    EMISSION_DELAY_S = 1.0

    power_w = 0.08  # whatever its last user left

    def _answer(self, command: str) -> str:
        if not self.interlock_closed:
            self.error = 3
        answer: object = "OK"
        match command.split():
            case ["@cob1" | "l0" as switch]:
                self._switch(switch == "@cob1")
            case ["p", watts]:
                self.power_w = float(watts)
            case ["cf"]:
                self.error = 0 if self.interlock_closed and self.error == 3 else self.error
            case ["l?"]:
                answer = int(self.head_on)
            case ["pa?"]:
                answer = f"{self.power_w * self.head_on:.4f}"
            case ["ilk?"]:
                answer = int(not self.interlock_closed)
            case ["f?"]:
                answer = self._shown_error()
            case ["cp"]:
                pass
            case _:
                answer = "Syntax error: illegal command"
        return f"{answer}\r\n"
