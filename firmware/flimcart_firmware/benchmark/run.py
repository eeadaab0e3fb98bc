"""Runs the tape through the real box in real time, and judges how well the board keeps up."""

import multiprocessing
import os
import tempfile
import time
import tty
from collections.abc import Callable
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flimcart_firmware.benchmark.scripted_host import Received, ScriptedHost
from flimcart_firmware.benchmark.tape import SHOT_RATE_HZ, Tape
from flimcart_firmware.benchmark.taped_cart import taped_cart
from flimcart_firmware.box import Box
from flimcart_firmware.drivers.scheduling import POINTS_PRIORITY, set_priority
from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.runtime.box_threads import start_box
from flimcart_kernel import SHOTS_PER_POINT, SIMD

SCAN_S = 30.0
_LOOK_S = 0.25
_READ_BYTES = 65536
_MOST_CPU_PERCENT = 50  # the rest is left for the real drivers, and for a board that is warm
_MOST_LATENCY_MS = 10
_MOST_DROPPED_PERCENT = 1
_MOST_UNDONE_PERCENT = 20


class Row(NamedTuple):
    name: str
    value: float
    most: float
    unit: str

    @property
    def passed(self) -> bool:
        return self.value <= self.most


class Clocks(NamedTuple):
    wall_s: float
    loop_s: float
    process_s: float
    frames: int
    frames_dropped: int


def run_benchmark(tape_path: Path, pixel_format: str, scan_s: float = SCAN_S) -> bool:
    """Prints each figure beside its limit, and returns whether all passed."""
    print(
        f"A simulated scan of {scan_s:g} s, with 720p {pixel_format} video, on {SIMD}. No laser fires.",
        flush=True,
    )
    received, spent, real_time = _measure(Tape.load(tape_path), pixel_format, scan_s)
    if received.trouble or spent is None:
        print(f"FAIL: this board did not get through it, because of {received.trouble}")
        return False
    rows = judge(received, spent, len(os.sched_getaffinity(0)))
    for row in rows:
        verdict = "pass" if row.passed else "FAIL"
        print(f"  {verdict}  {row.name:44}{row.value:6.1f} {row.unit:3} at most {row.most:g}")
    passed = all(row.passed for row in rows)
    if passed:
        print("PASS: this board keeps up.")
    else:
        print("FAIL: this board is too slow, or has other work to do.")
    if not real_time:
        print("It ran without the real-time priority that the service has: run it as root.")
    return passed


def judge(received: Received, spent: Clocks, cores: int) -> list[Row]:
    """The scan's figures, each with its limit."""
    loop_share = spent.loop_s / spent.wall_s
    all_share = spent.process_s / spent.wall_s / cores
    of_cores = "1 core" if cores == 1 else f"{cores} cores"
    latency_ms = float(np.percentile(received.latencies_ms, 99))
    dropped_share = spent.frames_dropped / max(spent.frames + spent.frames_dropped, 1)
    called_share = received.calls / len(received.latencies_ms)
    found_share = received.beams / max(received.frames_searched, 1)
    return [
        Row("Processing loop, share of one core", 100 * loop_share, _MOST_CPU_PERCENT, "%"),
        Row(f"All threads, share of {of_cores}", 100 * all_share, _MOST_CPU_PERCENT, "%"),
        Row("Last shot to host, 99th percentile", latency_ms, _MOST_LATENCY_MS, "ms"),
        Row("Video frames dropped", 100 * dropped_share, _MOST_DROPPED_PERCENT, "%"),
        # These two show that the work was really done.
        Row("Points with no call", 100 * (1 - called_share), _MOST_UNDONE_PERCENT, "%"),
        Row("Frames with no beam found", 100 * (1 - found_share), _MOST_UNDONE_PERCENT, "%"),
    ]


def _measure(tape: Tape, pixel_format: str, scan_s: float) -> tuple[Received, Clocks | None, bool]:
    """What the host got, what the box spent on the scan, and whether its loop had real-time priority."""
    host_end, box_end = os.openpty()
    tty.setraw(box_end)
    results, sender = multiprocessing.Pipe(duplex=False)
    points = round(scan_s * SHOT_RATE_HZ / SHOTS_PER_POINT)
    with ExitStack() as stack:
        set_priority(POINTS_PRIORITY)
        stack.callback(set_priority, 0)
        # A process of its own, as a host shares neither the box's CPU time nor its interpreter lock.
        host = multiprocessing.get_context("fork").Process(
            target=_be_host, args=(host_end, box_end, points, sender)
        )
        host.start()
        stack.callback(host.kill)
        sender.close()
        port = HostPort(time.monotonic_ns)
        port.serve_serial(Path(os.ttyname(box_end)))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        config, settings, hardware = taped_cart(tape, pixel_format, folder, time.monotonic_ns, time.sleep)
        spent = _run_box(start_box(config, settings, hardware, [port], stack), is_over=results.poll)
        return results.recv(), spent, os.sched_getscheduler(0) == os.SCHED_FIFO


def _run_box(box: Box, is_over: Callable[[], bool]) -> Clocks | None:
    """Run the loop, and return how far the clocks moved while it scanned. None if it hardly did."""
    readings = []
    while not is_over():
        status = box.status()
        if status.state == "scanning":
            readings.append(
                Clocks(
                    wall_s=time.monotonic(),
                    loop_s=time.thread_time(),
                    process_s=time.process_time(),
                    frames=status.counters.frames,
                    frames_dropped=status.counters.frames_dropped,
                )
            )
        until_s = time.monotonic() + _LOOK_S
        while time.monotonic() < until_s:
            box.run_once()
    if len(readings) < 2:
        return None
    return Clocks._make(np.subtract(readings[-1], readings[0]).tolist())


def _be_host(line: int, box_end: int, points: int, results: Connection) -> None:
    os.close(box_end)  # so that the line hangs up if the box is killed
    host = ScriptedHost(time.monotonic_ns, points)
    os.write(line, host.hello())
    while not host.received.finished:
        os.write(line, host.hear(os.read(line, _READ_BYTES)))
    results.send(host.received)
