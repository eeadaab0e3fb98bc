"""The log that `flimcart logs` reads. It outlives a restart, so that it can tell why there was one."""

import logging
import queue
import time
from collections import deque
from contextlib import ExitStack, suppress
from itertools import islice
from logging.handlers import QueueHandler, QueueListener, RotatingFileHandler
from pathlib import Path

_KEPT_LINES = 5000
_FILE_BYTES = 256 << 10  # for each of two
_LINE_CHARACTERS = 1000
_LINES_BYTES = 16 << 10  # in one answer
_LINE_HEADER_BYTES = 3  # on the wire


class Logbook(logging.Handler):
    """Lines are numbered from the oldest that this process knows."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._end = 0
        formatter = logging.Formatter("%(asctime)sZ %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S")
        formatter.converter = time.gmtime
        self.setFormatter(formatter)

    def attach(self, folder: Path, closing: ExitStack) -> None:
        """Start logging. Without a folder that can be written, the log is kept in memory only."""
        path = folder / "flimcartd.log"
        for each in (path.with_suffix(".log.1"), path):
            with suppress(OSError):
                self._add(each.read_text(encoding="utf-8", errors="replace"))
        handlers: list[logging.Handler] = [self]
        with suppress(OSError):
            handlers.append(RotatingFileHandler(path, maxBytes=_FILE_BYTES, backupCount=1, encoding="utf-8"))
            handlers[-1].setFormatter(self.formatter)
        records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()  # the loop waits for no disk
        listener = QueueListener(records, *handlers)
        listener.start()
        closing.callback(listener.stop)
        root = logging.getLogger()
        feeder = QueueHandler(records)
        root.addHandler(feeder)
        closing.callback(root.removeHandler, feeder)

    def emit(self, record: logging.LogRecord) -> None:
        self._add(self.format(record))

    def read(self, first: int) -> tuple[int, int, tuple[str, ...]]:
        """The number of the first line returned, the number after the newest, and the lines that fit."""
        assert self.lock is not None
        with self.lock:
            oldest = self._end - len(self._lines)
            first = min(max(first, oldest), self._end)
            lines = []
            size = 0
            for line in islice(self._lines, first - oldest, None):
                size += len(line.encode()) + _LINE_HEADER_BYTES
                if size > _LINES_BYTES:
                    break
                lines.append(line)
            return first, self._end, tuple(lines)

    def _add(self, text: str) -> None:
        for line in text.encode(errors="replace").decode().splitlines():
            self._lines.append(line[:_LINE_CHARACTERS])
            self._end += 1
