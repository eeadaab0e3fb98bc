"""The demo's host: one background and one scan on the emulator, drawn live and scored against the truth."""

import csv
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

import flimcart
from flimcart.captions import draw_status
from flimcart.messages import SHOTS_PER_POINT
from flimcart.overlay import Overlay
from flimcart.tissue_view import TissueView
from flimcart_kernel import InputError
from flimcart_tools.emulator import wiring
from flimcart_tools.emulator.launcher import Emulator
from flimcart_tools.emulator.scenario import Scenario

_WINDOW = "flimcart demo"
_STAGES = {"background": "taking the background", "scanning": "scanning"}


def has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def run_demo(scenario: Scenario, out: Path, *, window: bool) -> dict[str, Any]:
    """Writes the demo's files into `out`, and returns the summary."""
    cv2.setNumThreads(1)
    sys.setswitchinterval(0.0005)
    with ExitStack() as stack:
        emulator = stack.enter_context(Emulator(scenario))
        out.mkdir(parents=True, exist_ok=True)
        operator = stack.enter_context(ThreadPoolExecutor(1))
        cart = stack.enter_context(flimcart.connect(emulator.url))
        video = stack.enter_context(emulator.open_video())
        print("Warming the lasers up, taking the background, then scanning.", file=sys.stderr)
        started = operator.submit(lambda: (cart.capture_background(), cart.start_scan()))
        points, picture = _watch(cart, video, emulator.fps, started, out, window, stack)
        truth = emulator.call("truth", device_ns=[point.device_ns for point in points])
        shots_fired = emulator.call("state")["shots_fired"] if points else 0
    summary = _summarise(points, truth, shots_fired, picture.shape[1::-1], cart)
    (out / "overlay.png").write_bytes(cv2.imencode(".png", picture)[1].tobytes())
    _write_points(out / "points.csv", points, truth, cart.info.channels)
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    return summary


def _watch(
    cart: flimcart.Cart,
    video: socket.socket,
    fps: float,
    started: Any,
    out: Path,
    window: bool,
    stack: ExitStack,
) -> tuple[list[flimcart.Point], NDArray[np.uint8]]:
    overlay, points, writer, ended = Overlay(), list[flimcart.Point](), None, False
    while not ended:
        _, frame, _ = wiring.receive_frame(video)
        size = frame.shape[1], frame.shape[0]
        for event in cart.poll():
            if isinstance(event, flimcart.Point):
                points.append(event)
                if event.position:
                    overlay.add(np.multiply(event.position, size) - 0.5, event.score, event.lifetimes_ns)
            elif isinstance(event, flimcart.Scan):
                ended = event.end is not None
            elif isinstance(event, flimcart.Disconnected):
                raise flimcart.LinkLost(f"lost the emulated cart: {event.reason}")
        if fault := cart.status.fault:
            raise flimcart.CartFault(fault.cause, fault.detail)
        if started.done():
            started.result()
        overlay.draw(frame, TissueView.still(size))
        stage = "finished" if ended else _STAGES.get(cart.status.state, "warming the lasers up")
        draw_status(frame, f"{stage}: {len(points)} points", simulated=True, emitting=cart.status.emitting)
        if cart.status.scan:
            if writer is None:
                writer = cv2.VideoWriter(
                    str(out.resolve() / "overlay.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), fps, size
                )
                stack.callback(writer.release)
                if not writer.isOpened():
                    raise InputError(f"{out / 'overlay.mp4'}: cannot be written")
            writer.write(frame)
        if window:
            cv2.imshow(_WINDOW, frame)
            if cv2.waitKey(1) in (ord("q"), 27):
                ended = cart.stop_scan() is None
    return points, frame


def _summarise(
    points: list[flimcart.Point],
    truth: dict[str, Any],
    shots_fired: int,
    size: tuple[int, ...],
    cart: flimcart.Cart,
) -> dict[str, Any]:
    def mean(values: list[bool]) -> float | None:
        return round(float(np.mean(values)), 4) if values else None

    def percentile(values: list[float], rank: int) -> float | None:
        return round(float(np.percentile(values, rank)), 3) if values else None

    to_last_shot_ns = (SHOTS_PER_POINT - 1) / 2 * 1e9 / cart.info.shot_rate_hz
    latency_ms = [
        (point.received_host_ns - middle_ns - to_last_shot_ns) / 1e6
        for point, middle_ns in zip(points, truth["monotonic_ns"], strict=True)
    ]
    miss_px = [
        float(np.linalg.norm(np.subtract(point.position, xy) * size))
        for point, xy in zip(points, truth["xy"], strict=True)
        if point.position
    ]
    calls = [
        (point.label, cancer) for point, cancer in zip(points, truth["is_cancer"], strict=True) if point.label
    ]
    delay_ns = cart.status.video_delay_ns
    return {
        "simulated": True,
        "simd": cart.info.simd,
        "shots_fired": shots_fired,
        "points_received": len(points),
        "points_lost": cart.losses.points_lost + cart.losses.points_dropped,
        "fraction_called": mean([point.label is not None for point in points]),
        "fraction_placed": mean([point.position is not None for point in points]),
        "latency_ms_median": percentile(latency_ms, 50),
        "latency_ms_p99": percentile(latency_ms, 99),
        "sensitivity": mean([label == "cancer" for label, cancer in calls if cancer]),
        "specificity": mean([label == "healthy" for label, cancer in calls if not cancer]),
        "placement_px_median": percentile(miss_px, 50),
        "box_video_delay_ms": None if delay_ns is None else delay_ns / 1e6,
    }


def _write_points(path: Path, points: list[flimcart.Point], truth: dict[str, Any], channels: int) -> None:
    numbers = range(1, channels + 1)
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        per_channel = [f"lifetime{n}_ns" for n in numbers] + [f"snr{n}_db" for n in numbers]
        rows.writerow(
            ["point", "time_s", "status", *per_channel, "score", "label", "x", "y", "true_label", "simulated"]
        )
        for point, cancer in zip(points, truth["is_cancer"], strict=True):
            time_s = (point.device_ns - points[0].device_ns) / 1e9
            rows.writerow(
                [point.index, f"{time_s:.4f}", point.status]
                + [_cell(value) for value in (*point.lifetimes_ns, *point.snr_db, point.score)]
                + [
                    point.label,
                    *map(_cell, point.position or (None, None)),
                    "cancer" if cancer else "healthy",
                    "true",
                ]
            )


def _cell(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else f"{value:.5g}"
