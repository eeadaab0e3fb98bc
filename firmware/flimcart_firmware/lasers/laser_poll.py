"""Keeps one laser's slow controller in the state that the safety machine wants, on a thread of its own."""

import logging
import threading
from typing import Literal

from flimcart_firmware.drivers import Laser, Now

LaserState = Literal["off", "on", "changing"]

_HUNG_NS = 8_000_000_000  # longer than any exchange with its time-outs

log = logging.getLogger(__name__)


class LaserPoll:
    """`state` is "on" or "off" only once a poll that began after the latest request has confirmed it."""

    def __init__(self, name: str, laser: Laser, now: Now) -> None:
        self.name = name
        self._state: LaserState = "changing"
        self._laser = laser
        self._now = now
        self._lock = threading.Lock()
        self._wanted = False
        self._requests = 0
        self._to_do = ["switch"]  # a laser may have been left on
        self._error: str | None = None
        self._polled_ns = now()

    @property
    def state(self) -> LaserState:
        return self._state

    @property
    def error(self) -> str | None:
        if self._now() - self._polled_ns > _HUNG_NS:
            return f"{self.name}: its driver has hung"
        return self._error

    def want(self, on: bool) -> None:
        """Ask for the laser on or off. It never waits for the controller."""
        if on != self._wanted:
            self._request(on, ["switch"])

    def recheck(self) -> None:
        """Forget any error, turn the laser off, and clear its controller's fault."""
        self._request(False, ["switch", "clear_fault"])

    def run(self, stop: threading.Event) -> None:
        """The thread's work. It leaves the laser powered down."""
        try:
            self.exchange()
            while not stop.wait(self._laser.poll_period_s):
                self.exchange()
        except Exception as error:
            log.exception("%s: its driver crashed", self.name)
            self._error = f"{self.name}: its driver crashed ({error!r}), so restart flimcartd"
        try:
            self._laser.power_down()
        except OSError as error:
            log.error("%s: could not be turned off, so only the gate holds it: %s", self.name, error)

    def exchange(self) -> None:
        """Send one command if one is due, and otherwise one poll."""
        with self._lock:
            request = self._requests
            wanted = self._wanted
            job = self._to_do[0] if self._to_do else "poll"
        on = None
        error = None
        try:
            if job == "switch":
                self._laser.switch(wanted)
            elif job == "clear_fault":
                self._laser.clear_fault()
            else:
                on = self._laser.is_on()
        except OSError as failure:
            error = f"{self.name}: {failure}"
        with self._lock:
            self._polled_ns = self._now()
            if request != self._requests:  # the answer is to an older request
                return
            if error:
                self._error = error
                self._state = "changing"
            elif on is None:
                self._to_do.pop(0)
            elif on and not wanted:
                if self._state == "off":
                    self._error = f"{self.name}: it came on unasked"
                self._state = "changing"
                self._to_do = ["switch"]
            elif on:
                self._state = "on"
            else:
                self._state = "changing" if wanted else "off"

    def _request(self, on: bool, to_do: list[str]) -> None:
        with self._lock:
            self._requests += 1
            self._wanted = on
            self._to_do = to_do
            self._state = "changing"
            if "clear_fault" in to_do:
                self._error = None
