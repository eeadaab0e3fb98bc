"""What the daemon's main thread and its service threads tell each other."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from flimcart_protocol.messages import Status

_ANSWER_S = 1.0


class Condition:
    def __init__(self) -> None:
        self.problem: str | None = None  # why the box is out of service
        self.other_problems: Callable[[], list[str]] = list  # which leave it in service
        self.running = False
        self.host_heard = False
        self.restart = threading.Event()
        self.asked: deque[Future[Status]] = deque()

    def status(self) -> Status | None:
        """Only the processing loop may look at the cart, so this waits for its next pass."""
        if not self.running:
            return None
        self.asked.append(future := Future[Status]())
        try:
            return future.result(_ANSWER_S)
        except TimeoutError:
            return None

    def answer(self, status: Status) -> None:
        while self.asked:
            self.asked.popleft().set_result(status)
