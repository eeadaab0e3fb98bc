"""Runs the real SDK, with its threads and an event loop, on a fake clock.

Each thread is a greenlet, which runs until it waits. So a run is the same every time, and takes no real time.
When the test itself waits, as in `cart.stop_scan()`, the world and the other threads go on meanwhile.
"""

import asyncio
import concurrent.futures._base
import math
import sys
import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch
from weakref import WeakKeyDictionary

from greenlet import getcurrent, greenlet

import flimcart.client.async_cart  # noqa: F401  it must be loaded before it can be patched

_FAKED = (
    "flimcart.client",
    "flimcart.stream",
    "flimcart.clock",
    "flimcart.threads",
    "flimcart.serve",
    "flimcart.case.running_search",
)

_scheduler = None


class Scheduler:
    """`tick` lets the world go on for a moment, and `now` reads its clock in ns."""

    def __init__(self, now, tick):
        self.now = now
        self._tick = tick
        self._main = getcurrent()
        self._waiting = {}  # for each greenlet, what it waits for and until when

    def spawn(self, work):
        thread = greenlet(lambda: work(), self._main)
        self._waiting[thread] = (lambda: True, 0)
        return thread

    def wait(self, ready, timeout_s=None):
        until_ns = math.inf if timeout_s is None else self.now() + timeout_s * 1e9
        while not (result := ready()) and self.now() < until_ns:
            if getcurrent() is not self._main:
                self._waiting[getcurrent()] = (ready, until_ns)
                self._main.switch()
            elif not self.run_threads():
                self._tick()
        return result

    def sleep(self, seconds):
        self.wait(lambda: False, seconds)

    def run_threads(self):
        """Give a turn to each thread that can go on. Returns whether any could."""
        ran = False
        for thread, (ready, until_ns) in list(self._waiting.items()):
            if self.now() >= until_ns or ready():
                del self._waiting[thread]
                thread.switch()
                ran = True
        return ran


class Thread:
    def __init__(self, target, name=None, daemon=None):
        self._target = target

    def start(self):
        self._greenlet = _scheduler.spawn(self._target)

    def join(self):
        _scheduler.wait(lambda: self._greenlet.dead)


class Event:
    _flag = False

    def is_set(self):
        return self._flag

    def set(self):
        self._flag = True

    def clear(self):
        self._flag = False

    def wait(self, timeout=None):
        return _scheduler.wait(self.is_set, timeout)


class Condition:
    """It needs no lock, as threads take turns only where they wait."""

    _notices = 0

    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass

    def notify_all(self):
        self._notices += 1

    def wait(self, timeout=None):
        seen = self._notices
        return _scheduler.wait(lambda: self._notices != seen, timeout)

    def wait_for(self, predicate, timeout=None):
        return _scheduler.wait(predicate, timeout)


class Local:
    def __init__(self):
        vars(self)["_values"] = WeakKeyDictionary()

    def __getattr__(self, name):
        try:
            return self._values[getcurrent()][name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name, value):
        self._values.setdefault(getcurrent(), {})[name] = value


class Pool(ThreadPoolExecutor):
    def __init__(self, max_workers, thread_name_prefix=""):
        self._free = max_workers
        self._jobs = deque()

    def submit(self, work, *arguments, **keywords):
        future = Future()
        self._jobs.append((future, lambda: work(*arguments, **keywords)))
        if self._free:
            self._free -= 1
            _scheduler.spawn(self._work)
        return future

    def shutdown(self, wait=True, *, cancel_futures=False):
        pass

    def _work(self):
        while self._jobs:
            future, work = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)
        self._free += 1


class EventLoop(asyncio.BaseEventLoop):
    """Its default pool has `threads`. While `blocked`, it gets no turn, as if a callback were hogging it."""

    def __init__(self, threads=4):
        super().__init__()
        self.blocked = False
        self._selector = self
        self._clock_resolution = 1e-6
        self.set_default_executor(Pool(threads))

    def time(self):
        return _scheduler.now() / 1e9

    def select(self, timeout_s):
        _scheduler.wait(lambda: self._ready, timeout_s)
        _scheduler.wait(lambda: not self.blocked)

    def _process_events(self, _):
        pass

    def _write_to_self(self):
        pass


@contextmanager
def fake_threads(now, tick):
    """Inside it, the SDK's threads, waits and clocks are those of the scheduler that it gives."""
    global _scheduler
    scheduler = Scheduler(now, tick)
    _scheduler = scheduler
    epoch_s = time.time()
    fakes = {
        "threading": SimpleNamespace(
            Thread=Thread,
            Event=Event,
            Condition=Condition,
            local=Local,
            Lock=threading.Lock,
            RLock=threading.RLock,
        ),
        "time": SimpleNamespace(
            monotonic=lambda: now() / 1e9, time=lambda: epoch_s + now() / 1e9, sleep=scheduler.sleep
        ),
        "ThreadPoolExecutor": Pool,
        "_now_ns": now,
    }
    modules = [module for name, module in sys.modules.items() if name.startswith(_FAKED)]
    with ExitStack() as stack:
        stack.enter_context(patch.object(concurrent.futures._base, "threading", fakes["threading"]))
        for module in modules:
            for name in fakes.keys() & vars(module).keys():
                stack.enter_context(patch.object(module, name, fakes[name]))
        yield scheduler
