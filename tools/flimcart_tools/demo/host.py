"""The demo's host: one background and one scan on the emulator, drawn live and scored against the truth."""

import json
import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import cv2

import flimcart
from flimcart.drawing.captions import Picture
from flimcart_kernel import InputError
from flimcart_tools.demo.report import Record, fetch_truth, summarise, write_points
from flimcart_tools.emulator import wiring
from flimcart_tools.emulator.launcher import Emulator
from flimcart_tools.emulator.scenario import Scenario
from flimcart_tools.priority import prompt_threads
from flimcart_tools.viewer.console import ESCAPE
from flimcart_tools.viewer.window import Window

DISK_RADIUS_PX = 9
VIEW_EVERY_FRAMES = 5
LAST_FRAMES = 8  # after the scan, for the beam to go out and the outlines to settle


def run_demo(scenario: Scenario, out: Path, *, window: bool) -> dict[str, Any]:
    """Writes the demo's files into `out`, and returns the summary."""
    cv2.setNumThreads(1)
    sys.setswitchinterval(0.0005)
    with ExitStack() as stack:
        emulator = stack.enter_context(Emulator(scenario))
        if out.is_file():
            raise InputError(f"{out}: a file, where a folder is needed")
        out.mkdir(parents=True, exist_ok=True)
        screen = stack.enter_context(closing(Window("flimcart demo"))) if window else None
        movie = stack.enter_context(closing(_Movie(out / "overlay.mp4", emulator.fps)))
        operator = stack.enter_context(ThreadPoolExecutor(1))
        with prompt_threads():  # or the emulator's video threads keep the SDK's reader waiting
            cart = stack.enter_context(flimcart.connect(emulator.url))
        video = stack.enter_context(emulator.open_video())
        live, record = flimcart.LiveOverlay(cart, flimcart.Overlay(radius_px=DISK_RADIUS_PX)), Record()
        print("Warming the lasers up, taking the background, then scanning.", file=sys.stderr)
        started = operator.submit(lambda: (cart.capture_background(), cart.start_scan()))
        for picture in _watch(cart, live, video, round(scenario.host_video_delay_s * 1e9), record):
            if started.done():
                started.result()
            if cart.status.scan:
                movie.add(picture)
            if screen and screen.show(picture) in ("q", ESCAPE):
                screen = None
                if cart.stop_scan() is None:
                    break
        truth = fetch_truth(emulator, record.points)
        summary = summarise(record, truth, emulator, cart, live)
    (out / "overlay.png").write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    write_points(out / "points.csv", record.points, truth, cart.info.channels)
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    return summary


def _watch(
    cart: flimcart.Cart, live: flimcart.LiveOverlay, video: socket.socket, true_delay_ns: int, record: Record
) -> Iterator[Picture]:
    """Composited frames until the scan is over and drawn. The true delay only dates frames for scoring."""
    places: dict[int, int] = {}
    ended, frames_left = False, LAST_FRAMES
    while frames_left:
        host_ns, frame, dropped = wiring.receive_frame(video)
        picture = live.compose(frame, host_ns)
        for event in live.events:
            if isinstance(event, flimcart.Point):
                places[event.index] = len(record.points)
                record.points.append(event)
            elif isinstance(event, flimcart.Scan):
                ended = event.end is not None
            elif isinstance(event, flimcart.Disconnected):
                raise flimcart.LinkLost(f"lost the emulated cart: {event.reason}")
        if fault := cart.status.fault:
            raise flimcart.CartFault(fault.cause, fault.detail)
        record.anchors |= {places[point.index]: anchor for point, anchor in live.anchored}
        if record.points:
            record.frames += 1
            record.frames_dropped += dropped
            record.frames_lost += live.tracker.lost
            if live.tracker.view and record.frames % VIEW_EVERY_FRAMES == 0:
                record.views.append((host_ns - true_delay_ns, live.tracker.view, len(record.anchors)))
        frames_left -= ended and not live.waiting
        yield picture


class _Movie:
    """Encodes on a thread of its own, one frame behind."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._writer = cv2.VideoWriter()
        self._encoder = ThreadPoolExecutor(1)
        self._encoding: Future[Any] | None = None

    def add(self, picture: Picture) -> None:
        if self._encoding:
            self._encoding.result()
        elif not self._writer.open(
            str(self._path.resolve()), cv2.VideoWriter.fourcc(*"mp4v"), self._fps, picture.shape[1::-1]
        ):
            raise InputError(f"{self._path}: cannot be written")
        self._encoding = self._encoder.submit(self._writer.write, picture)

    def close(self) -> None:
        self._encoder.shutdown()
        self._writer.release()
