"""A host program on the real SDK, blocking or async. Each of its calls has a thread or a task."""

import inspect
from functools import partial

import flimcart
from support.host.fake_threads import EventLoop

FIRING = ("start_scan", "capture_background", "sample", "check")
TROUBLES = ("hung_application", "busy_pool", "blocked_loop")

_MOST_CALLS = 6


class Application:
    """`cart` is None while it has no connection. It tells `promises` what it asks for and what it sees."""

    def __init__(self, world, threads, promises):
        self.cart = None
        self._async_cart = None
        self.changing = False  # it is connecting or closing
        self._world = world
        self._threads = threads
        self._promises = promises
        self._calls = []  # the name of each one under way
        self._cancellable = []
        self._connection = None  # the task that holds an async one open
        self._pool_is_taken = False
        self._loop = EventLoop(threads=1)
        self._running = True
        threads.spawn(self._loop.run_forever)
        threads.spawn(self._take_events)

    @property
    def waits_for_light(self):
        """A program that waits for a command to fire has not hung."""
        return any(name in FIRING for name in self._calls)

    def connect(self, case, *, use_async):
        self.changing = True
        if use_async:
            self._connection = self._loop.create_task(self._stay_connected(case))
        else:
            self._threads.spawn(partial(self._connect, case))

    def close(self):
        cart = self.cart
        self.cart = None
        self.changing = True
        if self._async_cart:
            self._async_cart = None
            self._connection.cancel()
        else:
            self._promises.stop_asked("a close", cart)
            self._threads.spawn(partial(self._close, cart))
        self._threads.run_threads()

    def call(self, name, *arguments, **keywords):
        if len(self._calls) >= _MOST_CALLS or (name in FIRING and "hung_application" in self._world.troubles):
            return
        if name in FIRING:
            self._promises.light_asked()
        if hasattr(self._async_cart, name):
            task = self._begin_task(name, getattr(self._async_cart, name)(*arguments, **keywords))
            if name in FIRING:
                self._cancellable.append(task)
        else:
            self._begin_thread(
                name, self.cart.stoppable(partial(getattr(self.cart, name), *arguments, **keywords))
            )

    def stop(self, *, then_cancel):
        if self._async_cart:
            self._promises.stop_asked("a cancelled stop" if then_cancel else "an async stop", self.cart)
            task = self._begin_task("stop_scan", self._async_cart.stop_scan())
            if then_cancel:
                task.cancel()
        else:
            self._promises.stop_asked("a blocking stop", self.cart)
            self._begin_thread("stop_scan", self.cart.stop_scan)
            self._threads.run_threads()

    def cancel_firing(self):
        tasks = self._cancellable
        self._cancellable = []
        for task in tasks:
            if inspect.getcoroutinestate(task.get_coro()) == inspect.CORO_SUSPENDED:
                self._promises.stop_asked("a cancelled start", self.cart)
            task.cancel()

    def follow_troubles(self):
        troubles = self._world.troubles
        self._loop.blocked = "blocked_loop" in troubles
        if "busy_pool" in troubles and not self._pool_is_taken:
            self._pool_is_taken = True
            self._loop.run_in_executor(None, self._hog_the_pool)

    def quit(self):
        self._running = False
        self._loop.call_soon(self._loop.stop)
        self._threads.wait(lambda: not self._loop.is_running())
        self._threads.sleep(0.2)

    def _hog_the_pool(self):
        self._threads.wait(lambda: "busy_pool" not in self._world.troubles)
        self._pool_is_taken = False

    def _connect(self, case):
        self._attempt(lambda: self._connected(flimcart.connect(case=case), case))
        self.changing = False

    def _close(self, cart):
        self._attempt(cart.close)
        self.changing = False

    async def _stay_connected(self, case):
        try:
            async with flimcart.connect_async(case=case) as cart:
                self._async_cart = cart
                self._connected(cart.blocking, case)
                try:
                    await self._loop.create_future()
                finally:
                    self._promises.stop_asked("a close", cart.blocking)
        except flimcart.FlimcartError:
            pass
        finally:
            self.changing = False

    def _connected(self, cart, case):
        self.cart = cart
        self.changing = False
        self._cancellable = []
        self._promises.connected(case, cart.status.case)

    def _begin_thread(self, name, work):
        def run():
            self._attempt(work)
            self._calls.remove(name)

        self._calls.append(name)
        self._threads.spawn(run)

    def _begin_task(self, name, coroutine):
        def done(task):
            self._calls.remove(name)
            if not task.cancelled():
                self._attempt(task.result)

        self._calls.append(name)
        task = self._loop.create_task(coroutine)
        task.add_done_callback(done)
        return task

    def _attempt(self, work):
        try:
            work()
        except flimcart.FlimcartError:
            pass
        except Exception as error:
            self._promises.require(False, f"the SDK raises only its own errors, and not {error!r}")

    def _take_events(self):
        while self._running:
            if self.cart and "hung_application" not in self._world.troubles:
                self._promises.application_saw(self.cart.poll(), self.cart.status.case)
            self._threads.sleep(0.05)
