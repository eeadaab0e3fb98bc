"""Runs procedures one at a time, a step on each pass of the loop, so that none holds the loop up."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Executor
from typing import TypeVar

from flimcart_firmware.link.host_session import Answer, Refusal
from flimcart_kernel import InputError

T = TypeVar("T")
Steps = Generator[None, None, T]


class Agenda:
    """`on_hardware_error` latches the fault, and gives the refusal that tells the host of it."""

    def __init__(self, on_hardware_error: Callable[[OSError], Refusal]) -> None:
        self._on_hardware_error = on_hardware_error
        self._waiting: deque[tuple[Steps[None], Answer]] = deque()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, steps: Steps[None], answer: Answer) -> None:
        self._waiting.append((steps, answer))
        self.advance()

    def advance(self) -> bool:
        """Take a step, and answer each procedure that ends. Returns whether one is still running."""
        while self._waiting:
            steps, answer = self._waiting[0]
            try:
                next(steps)
                return True
            except StopIteration:
                answer(None)
            except Refusal as refusal:
                answer(refusal)
            except OSError as error:
                answer(self._on_hardware_error(error))
            self._waiting.popleft()
        return False


def on_worker(worker: Executor, code: str, work: Callable[[], T]) -> Steps[T]:
    """Wait for slow work on the worker's thread. Its InputError becomes a refusal with this code."""
    future = worker.submit(work)
    while not future.done():
        yield
    try:
        return future.result()
    except InputError as error:
        raise Refusal(code, str(error)) from error
