"""The asyncio client: `Cart`, with each wait moved to a thread of the SDK's own.

A stop never waits for a thread or for the event loop. It is sent by the very call that asks for it:
`stop_scan()`, or the `cancel()` of a task that is firing the lasers.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from os import PathLike
from typing import Any, TypeVar

from flimcart.client.cart import Cart, connect
from flimcart.errors import FlimcartError
from flimcart.stream.events import Event
from flimcart.stream.placement import Point
from flimcart_protocol.messages import Background, Context, DyeCheck, Scan

T = TypeVar("T")

_POLL_S = 0.005
_RECONNECT_POLL_S = 0.05
_MOST_WAITS = 64  # at one time; a thread is made only when all the others are waiting


@asynccontextmanager
async def connect_async(
    url: str | None = None,
    *,
    case: str | None = None,
    timeout_s: float = 5.0,
    queue_size: int = 4096,
    speed: float | None = None,
) -> AsyncIterator["AsyncCart"]:
    """Take control of a cart for the length of an `async with` block.

    The arguments and errors are those of `connect`. Leaving the block stops the lasers and closes the cart.
    """
    threads = ThreadPoolExecutor(1)
    opening = threads.submit(connect, url, case=case, timeout_s=timeout_s, queue_size=queue_size, speed=speed)
    try:
        yield AsyncCart(await asyncio.wrap_future(opening))
    finally:
        if _is_open(opening):
            opening.result().request_stop()
        closing = threads.submit(_close, opening)  # one that was cancelled on its way must be closed too
        threads.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(closing))


def _is_open(opening: Future[Cart]) -> bool:
    return opening.done() and not opening.cancelled() and not opening.exception()


def _close(opening: Future[Cart]) -> None:
    if _is_open(opening):
        opening.result().close()


class _StopsWhenCancelled(asyncio.Future[None]):
    """A future whose `cancel` sends a stop at once.

    A cancelled task wakes only on a later turn of the event loop, which may be blocked. But it passes
    `cancel` straight to the future that it awaits, so awaiting this one loses no time.
    """

    def __init__(self, cart: Cart) -> None:
        super().__init__()
        self._cart = cart

    def cancel(self, msg: Any = None) -> bool:
        self._cart.request_stop()
        return super().cancel(msg)

    def wake(self, _: object) -> None:
        if not self.done():
            self.set_result(None)


class AsyncCart:
    """The methods of `Cart` that wait. Its other attributes, such as `status`, are on `blocking`.

    Cancelling a wait for points loses none. Cancelling a background, a check or a start stops the lasers.
    A stop withdraws each of those that was called before it, even one that has not yet been awaited.
    """

    def __init__(self, cart: Cart) -> None:
        self.blocking = cart
        self._threads = ThreadPoolExecutor(_MOST_WAITS, "flimcart async")
        self._next_point: asyncio.Future[Point | None] | None = None

    async def new_case(self) -> str:
        """As `Cart.new_case`."""
        return await self._on_thread(self.blocking.new_case)

    def capture_background(self) -> Coroutine[Any, Any, Background]:
        """As `Cart.capture_background`. Await the result."""
        return self._emit(self.blocking.stoppable(self.blocking.capture_background))

    def check(self, dye_ns: float | Sequence[float] = ()) -> Coroutine[Any, Any, DyeCheck]:
        """As `Cart.check`. Await the result."""
        return self._emit(self.blocking.stoppable(partial(self.blocking.check, dye_ns)))

    def start_scan(
        self, context: Context = "cavity", *, resume: bool = False, site: str | None = None
    ) -> Coroutine[Any, Any, Scan]:
        """As `Cart.start_scan`. Await the result."""
        return self._emit(
            self.blocking.stoppable(partial(self.blocking.start_scan, context, resume=resume, site=site))
        )

    def stop_scan(self) -> Coroutine[Any, Any, Scan | None]:
        """The call itself sends the stop, so no cancel or time-out can lose it. Await it for the scan."""
        self.blocking.request_stop()
        return self._stop()

    async def probe_moved(self) -> None:
        """As `Cart.probe_moved`."""
        await self._on_thread(self.blocking.probe_moved)

    async def reset_fault(self) -> None:
        """As `Cart.reset_fault`."""
        await self._on_thread(self.blocking.reset_fault)

    async def stream_waveforms(self, every: int = 1) -> None:
        """As `Cart.stream_waveforms`."""
        await self._on_thread(partial(self.blocking.stream_waveforms, every))

    async def upload_model(self, path: str | PathLike[str]) -> None:
        """As `Cart.upload_model`."""
        await self._on_thread(partial(self.blocking.upload_model, path))

    async def upload_calibration(self, path: str | PathLike[str]) -> None:
        """As `Cart.upload_calibration`."""
        await self._on_thread(partial(self.blocking.upload_calibration, path))

    async def wait_connected(self) -> None:
        """Wait until a lost cart is found again. Raises LinkLost if the SDK has stopped looking for it."""
        while not self.blocking.connected:
            if not self.blocking.recording:
                self.blocking.wait_connected(0)  # raises if the SDK can no longer look for the cart
            await asyncio.sleep(_RECONNECT_POLL_S)

    async def poll(self) -> list[Event]:
        """Wait for events, and return all that have come."""
        while True:
            events = self.blocking.poll()
            if events:
                return events
            await asyncio.sleep(_POLL_S)

    async def points(self) -> AsyncIterator[Point]:
        """As `Cart.points`. Only one point is asked for at a time, so a stalled loop stops the lasers."""
        while True:
            if self._next_point is None:
                self._next_point = self._on_thread(self._take_point)
            # Unlike a plain await, this leaves it running if cancelled.
            await asyncio.wait([self._next_point])
            taken = self._next_point
            self._next_point = None
            point = taken.result()
            if point is None:
                return
            yield point

    def _take_point(self) -> Point | None:
        return next(self.blocking.points(), None)

    def _on_thread(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._threads.submit(work))

    async def _stop(self) -> Scan | None:
        """Send a stop and wait for it. A scan may have begun since `stop_scan` sent the first."""
        return await self._on_thread(self.blocking.request_stop())

    async def _emit(self, command: Callable[[], T]) -> T:
        """Run a command that fires the lasers on a thread. Cancelling the wait stops them."""
        firing = self._on_thread(command)
        waiting = _StopsWhenCancelled(self.blocking)
        firing.add_done_callback(waiting.wake)
        try:
            await waiting
        except asyncio.CancelledError:
            firing.cancel()
            with suppress(FlimcartError):
                await self._stop()
            raise
        return firing.result()
