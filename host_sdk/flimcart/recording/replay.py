"""A recording in the place of a cart.

It plays only as the application asks for events or frames, so it can be no faster than `speed` allows but
never drops an event. Commands skip ahead to what was done in the recording.
"""

import bisect
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from flimcart.errors import LinkLost, RecordingError
from flimcart.recording.layout import LinkDown, Tally
from flimcart.recording.reader import SAMPLE_PATH, Recording
from flimcart.stream.events import Disconnected, Event, EventStream, Reconnected, same_scan
from flimcart.stream.placement import Point
from flimcart_protocol import messages
from flimcart_protocol.codes import Ending, State
from flimcart_protocol.messages import Command, Measurement, Message, Reply, Scan, Status, Waveforms, Welcome

SCHEME = "replay:"

_QUEUE_SIZE = 4096
_LONGEST_SLEEP_S = 0.05
_STALE_FRAME_NS = 250_000_000  # a frame that the events have left further behind is skipped

log = logging.getLogger(__name__)

_playing: "WeakValueDictionary[Path, Replay]" = WeakValueDictionary()


def parse_url(url: str) -> tuple[Path, float | None]:
    """The file and any speed in `replay:FILE?speed=N`. With no FILE, the SDK's sample."""
    address = url.removeprefix(SCHEME)
    name, has_speed, speed = address.rpartition("?speed=")
    if not has_speed:
        name = address
    path = Path(name).expanduser() if name else SAMPLE_PATH
    if not has_speed:
        return path, None
    try:
        return path, float(speed)
    except ValueError:
        raise RecordingError(f"{url}: a speed is a number, such as 0.5, 4 or inf") from None


def playing(url: str) -> "Replay | None":
    """The newest open replay of that file. Its video must keep step with it."""
    path, _ = parse_url(url)
    return _playing.get(path.resolve())


class _Pace(NamedTuple):
    """A moment of real time, and how far the recording had then been played."""

    real_s: float
    recorded_ns: int


class Replay:
    """A recording, as `Cart` uses it in place of a `Connection`. Its times are the recording host's."""

    def __init__(self, url: str, speed: float | None) -> None:
        path, url_speed = parse_url(url)
        if speed is None:
            speed = 1.0 if url_speed is None else url_speed
        self._speed = speed
        if not self._speed > 0:
            raise RecordingError(f"{url}: the speed must be above 0, not {self._speed:g}")
        recording = Recording(path)
        self.recording = recording
        self.stream = EventStream(_QUEUE_SIZE)
        self.connected = threading.Event()
        self.frames_skipped = 0
        self._lock = threading.RLock()
        self._entries = recording.messages(*messages.REPORTS, LinkDown, Tally)
        self._next = next(self._entries, None)  # the message to be played next, with its time
        self._now_ns = recording.started_host_ns  # how far it has been played
        self._pace: _Pace | None = None  # None after a skip, until it plays again
        self._frame = 0  # the number of the next to be given
        self._video_ns: int | None = None  # while a video is open, how far it has come
        self._started: Scan | None = None  # the latest scan that `start_scan` has returned
        self._stopped: Scan | None = None  # the latest that was stopped early, as it then was
        self._ended = False
        self.stream.handle(recording.info, self._now_ns)
        self.stream.handle(recording.info.status, self._now_ns)
        self._has_scanned = self.stream.scanning
        self.connected.set()
        _playing[path.resolve()] = self

    def close(self) -> None:
        with self._lock:
            self._next = None
            self._ended = True
            self.stream.scanning = False
            self._frame = len(self.recording.frames_host_ns)
            self.connected.clear()
            self.recording.close()

    def request(self, command: Command, timeout_s: float, check: Callable[[], None]) -> Reply:
        """Skip ahead to where the command was carried out, or refuse it."""
        check()
        stream = self.stream
        error = None
        detail = ""
        with self._lock:
            match command:
                case messages.CaptureBackground():
                    if not self._skip_until(lambda: stream.status.background is not None):
                        error = "replay"
                        detail = "the recording has no further background"
                case messages.StartScan():
                    if not self._skip_until(self._has_new_scan):
                        error = "replay"
                        detail = "the recording has no further scan"
                    self._started = stream.status.scan
                case messages.Stop():
                    self._stop_scan()
                case messages.ResetFault():
                    if not self._skip_until(lambda: not stream.status.fault):
                        error = "fault"
                case messages.NewCase() | messages.StreamWaveforms():
                    pass
                case _:
                    error = "replay"
                    detail = "that needs a live cart, and this is a recording"
            return Reply(request=0, error=error, detail=detail, status=stream.status)

    def stop(self) -> Callable[[], Reply]:
        reply = self.request(messages.Stop(), 0, lambda: None)
        return lambda: reply

    def deliver_waveforms(self, every: int) -> None:
        with self._lock:
            self.stream.waveforms_every = every

    def wait_connected(self, timeout_s: float | None) -> bool:
        with self._lock:
            return self._skip_until(self.connected.is_set)

    def cue_first_scan(self) -> None:
        """Skip to the first scan, for a program that calls `points` with no command first."""
        with self._lock:
            self._skip_until(lambda: self._has_scanned)

    def take(self, timeout_s: float, limit: int | None = None) -> list[Event]:
        """Play what is due, and return up to `limit` events, waiting up to `timeout_s` for the first."""
        deadline_s = time.monotonic() + timeout_s
        inbox = self.stream.inbox
        while True:
            with self._lock:
                until_ns = self._due_ns()
                if self._video_ns is not None and not timeout_s:
                    until_ns = min(until_ns, self._video_ns)
                while not self._ended and self._next_ns() <= until_ns and self._has_room(limit):
                    self._step()
                wait_s = _LONGEST_SLEEP_S if self._ended else self._wait_s(self._next_ns())
                left_s = deadline_s - time.monotonic()
                if len(inbox) or left_s <= 0:
                    return inbox.take(0, limit)
            time.sleep(min(wait_s, left_s, _LONGEST_SLEEP_S))

    def hold_for_video(self, hold: bool) -> None:
        """While it is held, `poll` with no wait gives only what had arrived by the latest frame."""
        with self._lock:
            self._video_ns = self._now_ns if hold else None

    def next_frame(self, timeout_s: float) -> int | None:
        """Wait for the next frame's moment, and return its number, or None if `timeout_s` passes first.

        Raises EOFError after the last.
        """
        times_ns = self.recording.frames_host_ns
        with self._lock:
            number = bisect.bisect_left(times_ns, self._now_ns - _STALE_FRAME_NS, self._frame)
            self.frames_skipped += number - self._frame
            self._frame = number
            if number == len(times_ns):
                self._video_ns = None
                raise EOFError
            wait_s = self._wait_s(times_ns[number])
        time.sleep(min(wait_s, timeout_s))
        with self._lock:
            if wait_s > timeout_s:
                self._video_ns = int(min(self._due_ns(), times_ns[number]))
                return None
            self._frame = max(self._frame, number + 1)
            self._video_ns = times_ns[number]
        return number

    def _has_room(self, limit: int | None) -> bool:
        stream = self.stream
        # `points` ends with its scan, and the start of the next would drop points not yet taken.
        if not stream.scanning and (limit or stream.inbox.holds(Point)):
            return False
        return len(stream.inbox) < (limit or _QUEUE_SIZE // 2)

    def _due_ns(self) -> float:
        """How far the recording may have been played by now, at its speed."""
        if math.isinf(self._speed):
            return math.inf
        if self._pace is None:
            self._pace = _Pace(time.monotonic(), self._now_ns)
        return self._pace.recorded_ns + (time.monotonic() - self._pace.real_s) * 1e9 * self._speed

    def _wait_s(self, host_ns: int) -> float:
        return max(host_ns - self._due_ns(), 0) / 1e9 / self._speed

    def _next_ns(self) -> int:
        """The time of the next message, or of the end, which comes just after the last message and frame."""
        if self._next:
            return self._next[1]
        frames_ns = self.recording.frames_host_ns
        last_ns = max(self._now_ns, frames_ns[-1]) if frames_ns else self._now_ns
        return last_ns + 1

    def _has_new_scan(self) -> bool:
        return self.stream.scanning and not same_scan(self.stream.status.scan, self._started)

    def _skip_until(self, done: Callable[[], bool]) -> bool:
        """Play at once until `done` is true. Returns False if the recording ends first."""
        while not done():
            self._pace = None
            if not self._step():
                return False
        return True

    def _stop_scan(self) -> None:
        if self.stream.scanning:
            self._end_scan(Ending.STOPPED)
            self._skip_until(lambda: self._next is None or self.stream.status.state != State.SCANNING)

    def _end_scan(self, end: Ending) -> None:
        status = self.stream.status
        assert status.scan is not None
        self._stopped = replace(status.scan, points=self.stream.next_index, end=end)
        self.stream.handle(replace(status, scan=self._stopped), self._now_ns)

    def _step(self) -> bool:
        """Play the messages that arrived together. False once there is nothing more."""
        if self._ended:
            return False
        if self._next is None:
            self._end()
            return True
        self._now_ns = self._next[1]
        while self._next and self._next[1] == self._now_ns:
            self._play(self._next[0])
            self._next = next(self._entries, None)
        self.stream.release_points(self._now_ns)
        self._has_scanned |= self.stream.scanning
        return True

    def _play(self, message: Message) -> None:
        stream = self.stream
        match message:
            case Measurement() | Waveforms() if message.scan and self._is_stopped(message.scan):
                return
            case Reply(status=Status() as status):
                message = replace(message, status=self._as_stopped(status))
            case Status():
                message = self._as_stopped(message)
            case Tally():
                stream.lost["missing"] = message.messages_missing + message.messages_dropped
                stream.lost["damaged"] = message.frames_damaged
            case LinkDown():
                self.connected.clear()
                error = LinkLost(f"the link was lost during this recorded scan ({message.reason})")
                stream.disconnect(message.reason, error, self._now_ns)
            case Welcome():
                self.connected.set()
                stream.inbox.put(Reconnected())
        stream.handle(message, self._now_ns)

    def _is_stopped(self, number: int) -> bool:
        scan = self.stream.status.scan
        return scan is not None and scan is self._stopped and scan.number == number

    def _as_stopped(self, status: Status) -> Status:
        """The status with its scan ended, if the application stopped that scan early."""
        return replace(status, scan=self._stopped) if same_scan(status.scan, self._stopped) else status

    def _end(self) -> None:
        if self.stream.scanning:
            self._end_scan(Ending.CUT_SHORT)
        for flaw in self.recording.flaws():
            log.warning("%s: %s", self.recording.path, flaw)
        self._ended = True
        self.connected.clear()
        self.stream.inbox.put(Disconnected("the recording has ended"))
