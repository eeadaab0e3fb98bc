"""The robot's camera: renders the scene in real time, and feeds each viewer after that viewer's delay."""

import queue
import socket
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.drivers.scheduling import set_priority
from flimcart_tools.bench.emulator import wiring
from flimcart_tools.bench.emulator.devices.video_server import VideoServer
from flimcart_tools.bench.emulator.operation.scene import Scene

_SETTLE_NS = 12_000_000  # a frame is drawn this long after its moment, when the lasers' state then is known
_LATEST_NS = 150_000_000  # a viewer that falls further behind than this misses frames
_QUEUE_FRAMES = 24  # more than the longest delay

_LATE_FRAMES = 2  # that are still drawn, when the drawing has fallen behind

_Queue = queue.Queue[tuple[int, int, NDArray[np.uint8]]]  # each frame's number, moment and pixels


class Feed(NamedTuple):
    """Where one end gets its video, and how late."""

    socket_path: Path
    delay_s: float


class Camera:
    """Serves the box and the host raw frames on Unix sockets, and any other program Motion JPEG at `url`.

    Frames stop while `connected` is False, and repeat at each end, "box" or "host", that is in `frozen`.
    """

    def __init__(self, scene: Scene, beam_lit: Callable[[int], bool], box: Feed, host: Feed) -> None:
        """`beam_lit` says whether the aiming beam was lit at a moment."""
        self.connected = True
        self.reflection = False
        self.frozen: set[str] = set()
        self._scene = scene
        self._beam_lit = beam_lit
        self._queues: list[_Queue] = []
        self._closing = False
        self._delays_s = {"box": box.delay_s, "host": host.delay_s}
        _start(self._accept, wiring.listen(box.socket_path, socket.SOCK_STREAM), "box")
        _start(self._accept, wiring.listen(host.socket_path, socket.SOCK_STREAM), "host")
        self._server = VideoServer(lambda: (frame for _, frame, _ in self._delayed("host")))
        self.url = self._server.url
        self._renderer = _start(self._render)

    def close(self) -> None:
        """Stop drawing: a thread that is inside OpenCV when Python exits aborts the process."""
        self._closing = True
        self._renderer.join()
        self._server.close()

    def _render(self) -> None:
        assert self._scene.footage is not None
        started_ns = self._scene.started_ns
        period_ns = 1e9 / self._scene.footage.fps
        index = 0
        while not self._closing:
            # A frame that is too late to matter is skipped, and its viewers count it.
            due_index = int((time.monotonic_ns() - started_ns) / period_ns)
            index = max(index + 1, due_index - _LATE_FRAMES)
            moment_ns = started_ns + round(index * period_ns)
            _sleep_until(moment_ns + _SETTLE_NS)
            if self._queues and self.connected:
                frame = self._scene.picture(
                    index, moment_ns, beam_lit=self._beam_lit(moment_ns), reflection=self.reflection
                )
                for feed in tuple(self._queues):
                    with suppress(queue.Full):
                        feed.put_nowait((index, moment_ns, frame))

    def _accept(self, listener: socket.socket, end: str) -> None:
        while True:
            _start(self._feed, listener.accept()[0], end)

    def _feed(self, wire: socket.socket, end: str) -> None:
        with wire, suppress(OSError), closing(self._delayed(end)) as frames:
            ring = wiring.FrameRing(wire)
            for arrival_ns, frame, dropped in frames:
                if end == "box":
                    ring.send(arrival_ns, frame, dropped)
                    continue
                height, width = frame.shape[:2]
                wire.sendall(wiring.FRAME_HEADER.pack(arrival_ns, width, height, dropped))
                wire.sendall(frame.data)

    def _delayed(self, end: str) -> Generator[tuple[int, NDArray[np.uint8], int], None, None]:
        """Each frame as it is due: its time of arrival, its pixels, and how many were missed."""
        feed: _Queue = queue.Queue(_QUEUE_FRAMES)
        self._queues.append(feed)
        previous = None
        shown = None
        try:
            while True:
                index, moment_ns, frame = feed.get()
                arrival_ns = moment_ns + round(self._delays_s[end] * 1e9)
                if time.monotonic_ns() - arrival_ns < _LATEST_NS:
                    if shown is None or end not in self.frozen:
                        shown = self._scene.for_host(frame, moment_ns) if end == "host" else frame
                    _sleep_until(arrival_ns)
                    yield arrival_ns, shown, 0 if previous is None else index - previous - 1
                    previous = index
        finally:
            self._queues.remove(feed)


def _start(target: Callable[..., None], *arguments: object) -> threading.Thread:
    def run() -> None:
        set_priority(0)  # in real time, drawing frames delayed the points on their way through the pty
        target(*arguments)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def _sleep_until(time_ns: int) -> None:
    time.sleep(max(0, time_ns - time.monotonic_ns()) / 1e9)
