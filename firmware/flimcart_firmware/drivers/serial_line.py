"""The question-and-answer line to a laser's controller."""

import os
import re
import select
import termios
import time

import serial

from flimcart_firmware.drivers import DriverError

_ANSWER_TIMEOUT_S = 1.0
_READ_BYTES = 4096


class SerialLine:
    """Keeps the controller's pause between commands, and reopens the port after its adapter was pulled."""

    def __init__(self, port: str, baud: int, gap_s: float) -> None:
        self._port = serial.Serial(port, baud, exclusive=True)
        self._gap_s = gap_s
        # The process before this one may have sent a command just now.
        self._free_at = time.monotonic() + gap_s

    def ask(self, command: str, answer: str) -> re.Match[str]:
        """Send `command`, and wait for text that matches the pattern `answer`. Raises DriverError."""
        pause_s = self._free_at - time.monotonic()
        if pause_s > 0:
            time.sleep(pause_s)
        heard = ""
        try:
            if not self._port.is_open:
                self._port.open()
            self._port.reset_input_buffer()  # a late answer must not pass for this one
            # On the descriptor itself: pyserial's read and write wake this thread several times as often.
            line = self._port.fileno()
            deadline_s = time.monotonic() + _ANSWER_TIMEOUT_S
            os.write(line, f"{command}\r".encode())
            while text := _hear(line, deadline_s):
                heard += text
                found = re.search(answer, heard)
                if found:
                    return found
        except (OSError, termios.error) as error:
            self._port.close()
            raise DriverError(f"{self._port.port} failed ({error})") from error
        finally:
            self._free_at = time.monotonic() + self._gap_s
        said = f"answered {heard.strip()[:40]!r}" if heard.strip() else "gave no answer"
        raise DriverError(f"{self._port.port} {said} to {command}")

    def close(self) -> None:
        self._port.close()


def _hear(line: int, deadline_s: float) -> str:
    """The next text to come on the line, or none by the deadline."""
    left_s = deadline_s - time.monotonic()
    if left_s <= 0:
        return ""
    readable, _, _ = select.select([line], [], [], left_s)
    if not readable:
        return ""
    data = os.read(line, _READ_BYTES)
    if not data:
        raise ConnectionError("it has hung up")
    return data.decode("ascii", "replace")
