"""What the daemon's main thread and its service threads tell each other."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from flimcart_protocol.messages import Status

_ANSWER_S = 1.0

log = logging.getLogger(__name__)


class Condition:
    def __init__(self) -> None:
        self.problem: str | None = None  # why the box is out of service
        self.other_problems: Callable[[], list[str]] = list  # which leave it in service
        self.dead_thread: str | None = None  # the first that died, and of what
        self.running = False
        self.host_heard = False
        self.restart = threading.Event()
        self.asked: deque[Future[Status]] = deque()

    def note_dead_thread(self, crash: threading.ExceptHookArgs) -> None:
        """As `threading.excepthook`, it hears of every thread. The loop then latches a fault."""
        name = crash.thread.name if crash.thread else "unnamed"
        death = f"the {name} thread died ({crash.exc_value!r:.500})"
        log.error("%s", death, exc_info=crash.exc_value)
        self.dead_thread = self.dead_thread or death

    def status(self) -> Status | None:
        """The cart's status, if its loop answers. Only the loop may look, so this waits for its next pass."""
        if not self.running:
            return None
        future: Future[Status] = Future()
        self.asked.append(future)
        try:
            return future.result(_ANSWER_S)
        except TimeoutError:
            return None

    def answer(self, status: Status) -> None:
        while self.asked:
            self.asked.popleft().set_result(status)
