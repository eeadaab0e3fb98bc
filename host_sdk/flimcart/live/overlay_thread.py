"""Tracks and draws on a thread of its own, so that handing over a frame never holds up the host's video."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, Self, TypeVar

from flimcart.clock import now_ns
from flimcart.drawing.captions import Picture
from flimcart.errors import FlimcartError
from flimcart.live.layers import Eye
from flimcart.live.live_overlay import LiveOverlay
from flimcart.threads import start_thread
from flimcart.video.pixel_format import frame_size

MAX_WAITING_CALLS = 256

_Result = TypeVar("_Result")


class OverlayThread:
    """Runs a `LiveOverlay` on its own thread. `submit` each frame, and lay `layer` over the video.

    The thread takes the cart's events only when it is handed a frame. So if the application hangs, or the
    thread does, the cart still stops its lasers. From now until `close`, the thread owns `live`: other
    threads may only read its `snapshot`, and must do all else by `call`. `on_update` is called on the thread
    after each frame, when `live.events` and `live.anchored` are that frame's.
    """

    def __init__(self, live: LiveOverlay, on_update: Callable[[LiveOverlay], object] | None = None) -> None:
        self.live = live
        self.frames_skipped = 0  # that a newer frame overtook while they waited
        self._on_update = on_update
        self._changed = threading.Condition()  # guards the five below, and is never held while working
        self._waiting_update: Callable[[], None] | None = None
        self._events_wanted = False
        self._calls: deque[tuple[Callable[[LiveOverlay], Any], Future[Any]]] = deque()
        self._closed = False
        self._error: Exception | None = None
        self._thread = start_thread("overlay", self._run, self._fail)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.close()
        if self._error and kind is None:
            raise self._error

    def submit(self, frame: Picture, host_ns: int | None = None, right: Picture | None = None) -> None:
        """Hand over a copy of the frame, and return at once. The arguments are those of `LiveOverlay.update`.

        Only the newest frame waits. Raises ValueError for a bad frame, and the thread's error if it failed.
        """
        host_ns = now_ns() if host_ns is None else host_ns
        # A bad frame is the caller's error, and not the thread's.
        frame_size(frame, self.live.pixel_format)
        if right is not None:
            frame_size(right, self.live.pixel_format)
            right = right.copy()
        update = partial(self.live.update, frame.copy(), host_ns, right)
        with self._changed:
            self._check_running()
            if self._waiting_update:
                self.frames_skipped += 1
            self._waiting_update = update
            self._changed.notify()

    def take_events(self) -> None:
        """In place of `submit` while the video is down, to keep the lasers on. It returns at once."""
        with self._changed:
            self._check_running()
            self._events_wanted = True
            self._changed.notify()

    def layer(self, size: tuple[int, int], eye: Eye | None = None) -> Picture:
        """`LiveOverlay.layer`, of the last frame that the thread has finished: usually the one before."""
        return self.live.layer(size, eye)

    def call(self, action: Callable[[LiveOverlay], _Result]) -> Future[_Result]:
        """Have the thread run `action(live)` between frames, as in `call(lambda live: live.mark("A"))`.

        The future gets its result or its error. Raises FlimcartError if 256 calls wait, or after `close`.
        """
        future: Future[_Result] = Future()
        with self._changed:
            self._check_running()
            if len(self._calls) >= MAX_WAITING_CALLS:
                raise FlimcartError(f"{MAX_WAITING_CALLS} calls already wait for the overlay's thread")
            self._calls.append((action, future))
            self._changed.notify()
        return future

    def close(self) -> None:
        """Finish what has been handed over, and end the thread. The caller then owns `live` again."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        if threading.current_thread() is not self._thread:
            self._thread.join()

    def _check_running(self) -> None:
        if self._error:
            raise self._error
        if self._closed:
            raise FlimcartError("the overlay's thread has been closed: make a new OverlayThread")

    def _run(self) -> None:
        try:
            while self._do_what_waits():
                pass
        except Exception as error:  # such as LinkLost, which the application expects under its own name
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        with self._changed:
            self._error = error
            calls = list(self._calls)
            self._calls.clear()
        for _, future in calls:
            if future.set_running_or_notify_cancel():
                future.set_exception(error)

    def _is_wanted(self) -> bool:
        return bool(self._waiting_update or self._events_wanted or self._calls or self._closed)

    def _do_what_waits(self) -> bool:
        """Wait for work, and do it. Returns False once the thread is closed and nothing is left."""
        with self._changed:
            self._changed.wait_for(self._is_wanted)
            update = self._waiting_update
            if update is None and self._events_wanted:
                update = self.live.take_events
            self._waiting_update = None
            self._events_wanted = False
            call_count = len(self._calls)
        if update:
            update()
            if self._on_update:
                self._on_update(self.live)
        for _ in range(call_count):
            self._answer_next_call()
        return bool(update or call_count)

    def _answer_next_call(self) -> None:
        with self._changed:
            action, future = self._calls.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(action(self.live))
            except BaseException as error:  # as an executor does, or the caller would wait for ever
                future.set_exception(error)
