"""Counts the arm64 instructions of a point and of a frame, under QEMU: `make count-instructions`.

The benchmark's tape goes through the arm64 bundle's loop on a fake clock, so speed does not matter.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import Executor, Future
from functools import partial
from pathlib import Path

WARM_POINTS, POINTS = 240, 240


class AtOnce(Executor):
    def submit(self, work):
        (future := Future()).set_result(work())
        return future


def play(bundle):
    """Runs under QEMU. Each counted piece of work lies between two marks, and its name is printed."""
    import cv2

    from flimcart_firmware.benchmark.scripted_host import ScriptedHost
    from flimcart_firmware.benchmark.tape import TAPE_NAME, Tape
    from flimcart_firmware.benchmark.taped_cart import taped_cart
    from flimcart_firmware.box import Box
    from flimcart_firmware.link.host_port import HostPort

    cv2.setNumThreads(1)
    clock_ns = [10**9]

    def now():
        return clock_ns[0]

    def sleep(seconds):
        clock_ns[0] += round(seconds * 1e9)

    def do(part, work):
        if len(host.received.latencies_ms) < WARM_POINTS:
            return work()
        os.getppid()
        result = work()
        os.getppid()
        print(part)
        return result

    def one_pass():
        port.feed(said)
        box.run_once()
        return b"".join(port.next_batch())

    with tempfile.TemporaryDirectory() as folder:
        tape = Tape.load(bundle / TAPE_NAME)
        config, settings, hardware = taped_cart(tape, "YUYV", Path(folder), now, sleep)
        compressed = taped_cart(tape, "MJPG", Path(folder), now, sleep)[2].camera
        port, host, camera = HostPort(now), ScriptedHost(now, WARM_POINTS + POINTS), hardware.camera
        box, said, read = Box(config, settings, hardware, [port], AtOnce()), host.hello(), camera.read
        while not host.received.finished:
            said = host.hear(do("point", one_pass))
            if camera.due_ns <= now():
                camera.read = partial(lambda frame: frame, do("from_YUYV", read))
                compressed.due_ns = now()
                do("from_MJPG", compressed.read)
                do("beam_search", box.tap.read_frame)
                for laser in box.lasers:
                    laser.exchange()
    assert host.received.trouble is None and min(host.received.calls, 4 * host.received.beams) > POINTS


def count(folder):
    import build_box

    build_box.assemble("aarch64", bundle := folder / "flimcart-box")
    source, plugin = Path(__file__).with_name("count_plugin.c"), folder / "count.so"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", "-o", plugin, source], check=True)
    qemu = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu", "-plugin", plugin]
    environment = {"PATH": os.environ["PATH"], "OPENBLAS_NUM_THREADS": "1"}
    command = [*qemu, bundle / "python/bin/python", "-I", __file__, bundle]
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr[-2000:]
    marks, parts = [*map(int, re.findall(r"instructions (\d+)", result.stderr))], result.stdout.split()
    totals = Counter()
    for part, before, after in zip(parts, marks[::2], marks[1::2], strict=True):
        totals[part] += after - before
    for part, total in totals.items():
        each = total / (POINTS if part == "point" else parts.count(part))
        print(f"{part}: {each / 1e6:.2f} million instructions")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        play(Path(sys.argv[1]))
    else:
        sys.path.append(str(Path(__file__).parents[3] / "firmware/deploy"))
        with tempfile.TemporaryDirectory() as folder:
            count(Path(folder))
