"""The demo's host: one background and one scan on the emulator, drawn live and scored against the truth."""

import socket
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import flimcart
from flimcart.drawing.captions import Picture
from flimcart_tools.bench.demo.report import POINTS_HEADER, Record, summarise, write_points
from flimcart_tools.bench.demo.truth import MeasuredTruth, fetch_truth
from flimcart_tools.bench.emulator import wiring
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.files.writing.kinds import json_with, stamped, table_headed
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.pictures import write_png
from flimcart_tools.files.writing.tables import write_json
from flimcart_tools.files.writing.videos import video_writer
from flimcart_tools.priority import prompt_threads, share_the_processor
from flimcart_tools.simulation.tissue import FRAME_WIDTH_MM
from flimcart_tools.window import CLOSE, ESCAPE, Window

DISK_RADIUS_PX = 9
VIEW_EVERY_FRAMES = 5
LAST_FRAMES = 8  # after the scan, for the beam to go out and the outlines to settle

_QUITTING_KEYS = ("q", ESCAPE, CLOSE)


def run_demo(
    scenario: Scenario,
    out: Path,
    measured: MeasuredTruth | None = None,
    *,
    window: bool,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Writes the demo's files into `out`, and returns the summary."""
    share_the_processor()
    with ExitStack() as stack:
        emulator = stack.enter_context(Emulator(scenario))
        outputs = Outputs(
            "demo", [*scenario.inputs, measured.labels_path if measured else None], overwrite=overwrite
        )
        film = outputs.claim(out / "overlay.mp4", stamped)
        still = outputs.claim(out / "overlay.png", stamped)
        table = outputs.claim(out / "points.csv", table_headed(POINTS_HEADER))
        figures = outputs.claim(out / "summary.json", json_with("simulated", "shots_fired"))
        screen = stack.enter_context(closing(Window("flimcart demo"))) if window else None
        movie = stack.enter_context(_Movie(film, emulator.fps))
        operator = stack.enter_context(ThreadPoolExecutor(1))
        with prompt_threads():  # or the emulator's video threads keep the SDK's reader waiting
            cart = stack.enter_context(flimcart.connect(emulator.url))
        video = stack.enter_context(emulator.open_video())
        live = flimcart.LiveOverlay(cart, flimcart.Overlay(radius_px=DISK_RADIUS_PX))
        record = Record()
        print("Warming the lasers up, taking the background, then scanning.", file=sys.stderr)
        started = operator.submit(_begin_scan, cart)
        for picture in _watch(cart, live, video, scenario, record):
            if started.done():
                started.result()
            if cart.status.scan:
                movie.add(picture)
            if screen and any(key in _QUITTING_KEYS for key in screen.show(picture)):
                screen = None
                if cart.stop_scan() is None:
                    break
        truth = fetch_truth(emulator, record.points, record.last_frame_ns, measured)
        summary = summarise(record, truth, emulator, cart, live)
        if measured:
            summary["measured"] = measured.table.path.name
    write_png(still, picture)
    write_points(table, record, truth, cart.info.channels, live.finding().regions)
    write_json(figures, summary)
    return summary


def _begin_scan(cart: flimcart.Cart) -> None:
    cart.capture_background()
    cart.start_scan()


def _watch(
    cart: flimcart.Cart, live: flimcart.LiveOverlay, video: socket.socket, scenario: Scenario, record: Record
) -> Iterator[Picture]:
    """Composited frames until the scan is over and drawn. The true delay only dates frames for scoring."""
    true_delay_ns = round(scenario.host_video_delay_s * 1e9)
    places: dict[int, int] = {}  # of each point in `record.points`, by its index
    ended = False
    frames_left = LAST_FRAMES
    while frames_left:
        host_ns, frame, dropped = wiring.receive_frame(video)
        picture = live.compose(frame, host_ns)
        record.last_frame_ns = host_ns - true_delay_ns
        # A robot knows its camera's distance. Nobody knows that of other footage.
        if not (scenario.video or scenario.measured) and live.tracker.view and live.mm_per_px() is None:
            live.set_scale(FRAME_WIDTH_MM / frame.shape[1] * scenario.camera_distance)
        for event in live.events:
            if isinstance(event, flimcart.Point):
                places[event.index] = len(record.points)
                record.points.append(event)
            elif isinstance(event, flimcart.Scan):
                ended = event.end is not None
            elif isinstance(event, flimcart.Disconnected):
                raise flimcart.LinkLost(f"lost the emulated cart: {event.reason}")
        fault = cart.status.fault
        if fault:
            raise flimcart.CartFault(fault.cause, fault.detail)
        record.anchors |= {places[point.index]: anchor for point, anchor in live.anchored}
        if record.points:
            record.frames += 1
            record.frames_dropped += dropped
            if live.tracker.lost:
                record.frames_lost += 1
            if live.tracker.view and record.frames % VIEW_EVERY_FRAMES == 0:
                record.views.append((host_ns - true_delay_ns, live.tracker.view, len(record.anchors)))
        if ended and not live.waiting:
            frames_left -= 1
        yield picture


class _Movie(ExitStack):
    """Encodes on a thread of its own, one frame behind. With no frame, it writes no file."""

    def __init__(self, output: Output, fps: float) -> None:
        super().__init__()
        self._output = output
        self._fps = fps
        self._encoding: Future[None] | None = None

    def add(self, picture: Picture) -> None:
        if self._encoding:
            self._encoding.result()
        else:
            self._write = self.enter_context(video_writer(self._output, self._fps))
            self._encoder = self.enter_context(ThreadPoolExecutor(1))
        self._encoding = self._encoder.submit(self._write, picture)
