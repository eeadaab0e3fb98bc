"""What a point costs the whole firmware, and how late it reaches a host, in a scan on the emulator."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

import flimcart
from flimcart_protocol.messages import SHOTS_PER_POINT
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.priority import prompt_threads

_SETTLING_POINTS = 120  # in which the gain is found and the reflection measured, once for a whole case
_WITHOUT_PRIORITY = ("setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice")


@dataclass(frozen=True)
class BoxFigures:
    points: int
    placed: float  # the share of them, which shows that the beam finder was at work
    cpu_us: float  # for each point, over all of the firmware's threads
    loop_cpu_us: float  # the processing loop's part of that
    latency_median_ms: float  # from a point's last shot to the SDK
    latency_p99_ms: float
    real_time: bool  # whether the firmware had real-time priority


def measure_box(seconds: float, scenario: Scenario | None = None, *, crowded: bool = False) -> BoxFigures:
    """Scan, with 720p video by default. `crowded` is at ordinary priority, beside a busy core."""
    scenario = scenario or Scenario()
    limits = scenario.limits.model_copy(update={"scan_s": seconds + 60})
    changes: dict[str, object] = {"limits": limits}
    if crowded and os.geteuid() == 0:
        changes["firmware"] = (*_WITHOUT_PRIORITY, sys.executable, "-m", "flimcart_firmware")
    wanted = round(seconds * scenario.shot_rate_hz / SHOTS_PER_POINT)
    with ExitStack() as stack:
        emulator = stack.enter_context(Emulator(scenario.model_copy(update=changes)))
        pid = emulator.call("state")["firmware_pid"]
        with nullcontext() if crowded else prompt_threads():
            cart = stack.enter_context(flimcart.connect(emulator.url))
        if crowded:
            stack.enter_context(_busy_core())
        cart.capture_background()
        cart.start_scan()
        list(islice(cart.points(), _SETTLING_POINTS))
        before_ns = _cpu_ns(pid)
        began_s = time.monotonic()
        points = list(islice(cart.points(), wanted))
        all_ns, loop_ns = (_cpu_ns(pid) - before_ns).tolist()
        made = (time.monotonic() - began_s) * scenario.shot_rate_hz / SHOTS_PER_POINT
        real_time = os.sched_getscheduler(pid) == os.SCHED_FIFO
        if len(points) < wanted:
            raise flimcart.FlimcartError("the scan ended early, so the box was not measured")
        cart.stop_scan()
        ends_ns = [points[0].device_ns, points[-1].device_ns]
        true_ends_ns = emulator.call("truth", device_ns=ends_ns)["monotonic_ns"]
    middle_ns = np.interp([point.device_ns for point in points], ends_ns, true_ends_ns)
    last_shot_ns = middle_ns + (SHOTS_PER_POINT - 1) / 2 * 1e9 / scenario.shot_rate_hz
    median_ns, p99_ns = np.percentile([point.received_host_ns for point in points] - last_shot_ns, [50, 99])
    return BoxFigures(
        points=len(points),
        placed=float(np.mean([point.position is not None for point in points])),
        cpu_us=all_ns / made / 1000,
        loop_cpu_us=loop_ns / made / 1000,
        latency_median_ms=float(median_ns) / 1e6,
        latency_p99_ms=float(p99_ns) / 1e6,
        real_time=real_time,
    )


def _cpu_ns(pid: int) -> np.ndarray:
    """The CPU time of all threads, and of the main one. The firmware has no other process."""
    threads = {
        int(task.name): int((task / "schedstat").read_text().split()[0])
        for task in Path(f"/proc/{pid}/task").iterdir()
    }
    return np.array([sum(threads.values()), threads[pid]])


@contextmanager
def _busy_core() -> Iterator[None]:
    program = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with subprocess.Popen([sys.executable, "-S", "-c", program]) as process:
        try:
            yield
        finally:
            process.kill()
