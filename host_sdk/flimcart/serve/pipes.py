"""The standard input and output of `flimcart serve`. Each has a thread, as the parent may block either."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from typing import BinaryIO

from flimcart.errors import FlimcartError
from flimcart.serve.commands import MAX_LINE_BYTES
from flimcart.threads import start_thread

MAX_BACKLOG_LINES = 20_000  # a minute or two of a scan

_FLUSH_S = 1.0
_STDIN = 0
_STDOUT = 1
_STDERR = 2


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """The standard input and output, for this program's lines alone.

    Whatever a library prints from now on goes to the standard error, where it cannot break a line.
    """
    commands = os.fdopen(os.dup(_STDIN), "rb")
    events = os.fdopen(os.dup(_STDOUT), "wb", buffering=0)
    os.dup2(_STDERR, _STDOUT)
    return commands, events


def read_lines(stream: BinaryIO) -> Iterator[bytes]:
    """Each line that is not blank. One that is too long is cut just past the limit, to be refused."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        piece = line
        while len(piece) > MAX_LINE_BYTES and not piece.endswith(b"\n"):
            piece = stream.readline(MAX_LINE_BYTES + 1)
        if line.strip():
            yield line


class Output:
    """`send` never blocks, and any thread may call it. `failure` says why the parent hears no more."""

    def __init__(self, stream: BinaryIO) -> None:
        self.failure: FlimcartError | None = None
        self._stream = stream
        self._lines: deque[bytes] = deque()
        self._changed = threading.Condition()
        start_thread("output", self._write, self._fail)

    def send(self, line: bytes) -> None:
        with self._changed:
            if len(self._lines) < MAX_BACKLOG_LINES:
                self._lines.append(line)
            else:
                self._fail(FlimcartError(f"the parent has left {MAX_BACKLOG_LINES:,} lines unread"))
            self._changed.notify_all()

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.failure or not self._lines, _FLUSH_S)

    def _write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines)
                lines = list(self._lines)
            rest = memoryview(b"".join(lines))
            try:
                while rest:
                    written = self._stream.write(rest)
                    rest = rest[written:]
            except OSError as error:
                self._fail(FlimcartError(f"the parent has stopped reading ({error.strerror})"))
                return
            with self._changed:
                for _ in lines:
                    self._lines.popleft()
                self._changed.notify_all()

    def _fail(self, error: FlimcartError) -> None:
        self.failure = self.failure or error
