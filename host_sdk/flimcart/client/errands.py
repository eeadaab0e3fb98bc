"""Lets any thread have something done by the one thread that owns a connection's state."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


class Errands:
    """Errands are done one at a time, between the owner's batches of messages. None may wait on a disk."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._lock = threading.Lock()
        self._owner_gone = False

    def ask(self, errand: Callable[[], T]) -> T:
        """Have the owner call `errand`, and wait for its result or its exception.

        Once the owner has gone, the callers take turns to do their own.
        """
        result: Future[T] = Future()
        with self._lock:
            if self._owner_gone:
                return errand()
            self._waiting.append((errand, result))
        return result.result()

    def do_waiting(self) -> None:
        """Do every errand that waits. Only the owner calls this."""
        while self._waiting:
            errand, result = self._waiting.popleft()
            try:
                result.set_result(errand())
            except Exception as error:
                result.set_exception(error)

    def hand_over(self) -> None:
        """Do the last errands, and leave later ones to their callers. The owner calls this as it ends."""
        with self._lock:
            self._owner_gone = True
            self.do_waiting()
