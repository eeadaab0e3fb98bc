"""The asyncio client: `Cart`, with each wait moved to a thread."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from os import PathLike
from typing import TypeVar

from flimcart.client.cart import Cart, connect
from flimcart.errors import FlimcartError
from flimcart.stream.events import Event
from flimcart.stream.placement import Point
from flimcart_protocol.messages import Background, Context, DyeCheck, Scan

T = TypeVar("T")

_POLL_S = 0.005


@asynccontextmanager
async def connect_async(
    url: str | None = None,
    *,
    case: str | None = None,
    timeout_s: float = 5.0,
    queue_size: int = 4096,
    speed: float | None = None,
) -> AsyncIterator["AsyncCart"]:
    """As `connect`, for `async with`."""
    opening = asyncio.ensure_future(
        asyncio.to_thread(connect, url, case=case, timeout_s=timeout_s, queue_size=queue_size, speed=speed)
    )
    try:
        yield AsyncCart(await asyncio.shield(opening))
    finally:
        with suppress(FlimcartError):  # a connection that was cancelled on its way must be closed too
            await asyncio.to_thread((await opening).close)


class AsyncCart:
    """The methods of `Cart` that wait. Its other attributes, such as `status`, are on `blocking`.

    Cancelling a wait for points loses none. Cancelling a background or a start stops the lasers.
    """

    def __init__(self, cart: Cart) -> None:
        self.blocking = cart
        self._next_point: asyncio.Future[Point | None] | None = None

    async def new_case(self) -> str:
        return await asyncio.to_thread(self.blocking.new_case)

    async def capture_background(self) -> Background:
        return await self._emit(self.blocking.capture_background)

    async def check(self, dye_ns: float | Sequence[float] = ()) -> DyeCheck:
        return await self._emit(lambda: self.blocking.check(dye_ns))

    async def start_scan(self, context: Context = "cavity", *, resume: bool = False) -> Scan:
        return await self._emit(lambda: self.blocking.start_scan(context, resume=resume))

    async def stop_scan(self) -> Scan | None:
        return await asyncio.to_thread(self.blocking.stop_scan)

    async def reset_fault(self) -> None:
        await asyncio.to_thread(self.blocking.reset_fault)

    async def stream_waveforms(self, every: int = 1) -> None:
        await asyncio.to_thread(self.blocking.stream_waveforms, every)

    async def upload_model(self, path: str | PathLike[str]) -> None:
        await asyncio.to_thread(self.blocking.upload_model, path)

    async def upload_calibration(self, path: str | PathLike[str]) -> None:
        await asyncio.to_thread(self.blocking.upload_calibration, path)

    async def wait_connected(self) -> None:
        while not self.blocking.connected:
            await asyncio.sleep(10 * _POLL_S)

    async def poll(self) -> list[Event]:
        """Wait for events, and return all that have come."""
        while not (events := self.blocking.poll()):
            await asyncio.sleep(_POLL_S)
        return events

    async def points(self) -> AsyncIterator[Point]:
        """As `Cart.points`. Only one point is asked for at a time, so a stalled loop stops the lasers."""
        while True:
            if self._next_point is None:
                self._next_point = asyncio.ensure_future(asyncio.to_thread(self._take_point))
            # Unlike a plain await, this leaves it running if cancelled.
            await asyncio.wait([self._next_point])
            taken, self._next_point = self._next_point, None
            if (point := taken.result()) is None:
                return
            yield point

    def _take_point(self) -> Point | None:
        return next(self.blocking.points(), None)

    async def _emit(self, command: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(self.blocking.stoppable(command))
        except asyncio.CancelledError:
            with suppress(FlimcartError):
                await asyncio.shield(self.stop_scan())
            raise
