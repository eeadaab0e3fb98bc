"""The bounded queue between the SDK's reading thread and the application."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from flimcart.clock import now_ns

T = TypeVar("T")


class Inbox(Generic[T]):
    """Drops the oldest item when full, and knows how long the application has stayed away."""

    def __init__(self, capacity: int) -> None:
        self.dropped: Counter[type] = Counter()
        self._items: deque[T] = deque(maxlen=capacity)
        self._changed = threading.Condition()
        self._attendants = 0
        self._attended_ns = now_ns()

    def __len__(self) -> int:
        return len(self._items)

    def holds(self, kind: type) -> bool:
        with self._changed:
            return any(isinstance(item, kind) for item in reversed(self._items))

    def put(self, item: T) -> None:
        with self._changed:
            if len(self._items) == self._items.maxlen:
                self.dropped[type(self._items[0])] += 1
            self._items.append(item)
            self._changed.notify_all()

    def take(self, timeout_s: float, limit: int | None = None) -> list[T]:
        """The oldest items, up to `limit` or all, waiting up to `timeout_s` for the first."""
        with self.attending(), self._changed:
            self._changed.wait_for(lambda: self._items, timeout_s)
            count = min(len(self._items), limit) if limit else len(self._items)
            return [self._items.popleft() for _ in range(count)]

    def discard(self, unwanted: Callable[[T], bool]) -> None:
        """Drop the items for which `unwanted` is true, and count them."""
        with self._changed:
            self.dropped.update(type(item) for item in self._items if unwanted(item))
            self._items = deque((item for item in self._items if not unwanted(item)), self._items.maxlen)

    @contextmanager
    def attending(self) -> Iterator[None]:
        """The application counts as alive for as long as it waits in here."""
        with self._changed:
            self._attendants += 1
        try:
            yield
        finally:
            with self._changed:
                self._attended_ns = now_ns()
                self._attendants -= 1

    def idle_ms(self) -> int:
        """How long ago the application last asked for events; 0 while it waits for them."""
        return 0 if self._attendants else (now_ns() - self._attended_ns) // 1_000_000
