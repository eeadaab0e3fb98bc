"""Keeps a stop from overtaking a start.

A command that fires may wait on the host: for a thread, for the box's self-check, for a recorder. So each
notes the latest stop when it is asked for, and is withdrawn if there has been another by the
time that it is sent. Once it is sent, the order of request numbers does the same on the box.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from flimcart.errors import Refused

T = TypeVar("T")


class Stops:
    """Each stop is a new object, which commands compare by identity, so no lock is needed."""

    def __init__(self) -> None:
        self._latest = object()
        self._noted = threading.local()

    def add(self) -> None:
        """Note that a stop has been asked for."""
        self._latest = object()

    def bind(self, action: Callable[[], T]) -> Callable[[], T]:
        """Wrap `action`, so that wherever and whenever it runs, it counts as asked for now."""
        latest = self._latest

        def bound() -> T:
            with self.noting(latest):
                return action()

        return bound

    @contextmanager
    def noting(self, latest: object = None) -> Iterator[Callable[[], None]]:
        """Note the latest stop, and give a function that raises Refused if there has since been another.

        Call that just before sending. Inside another such block on this thread, the outer one's stop holds.
        """
        outer = getattr(self._noted, "latest", None)
        noted = outer or latest or self._latest
        self._noted.latest = noted

        def require_no_stop() -> None:
            if self._latest is not noted:
                raise Refused("interrupted", "it was stopped before it began: start it again")

        try:
            yield require_no_stop
        finally:
            self._noted.latest = outer
