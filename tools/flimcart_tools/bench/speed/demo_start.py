"""How long a newcomer waits between `make demo` and its first picture."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flimcart_kernel import InputError
from flimcart_tools.bench.speed.figures import Figure, Row
from flimcart_tools.bench.speed.inputs import Given

_LOOK_EVERY_S = 0.1
_LEFT_OUT = ("DISPLAY", "WAYLAND_DISPLAY", "PYTHONPATH")  # no window, and nothing from this install


def measure_demo(given: Given, scratch: Path) -> Iterator[Figure]:
    """By the wall clock, since most of it is pip's downloads and the compiler.

    The first picture is the first that the demo writes of its scan, after the warm-up and the background.
    """
    assert given.clone
    clone = scratch / "clone"
    cloning = subprocess.run(["git", "clone", "--quiet", "--", given.clone, clone], check=False)
    if cloning.returncode:
        raise InputError(f"{given.clone}: git could not clone it")
    environment = {name: value for name, value in os.environ.items() if name not in _LEFT_OUT}
    log = scratch / "make.log"
    began_s = time.monotonic()
    with (
        log.open("w") as words,
        subprocess.Popen(
            ["make", "demo"], cwd=clone, env=environment, stdout=words, stderr=words, process_group=0
        ) as make,
    ):
        try:
            has_picture = False
            while make.poll() is None and not has_picture:
                time.sleep(_LOOK_EVERY_S)
                has_picture = _has_picture(clone / "out")
            waited_s = time.monotonic() - began_s
        finally:
            if make.poll() is None:
                os.killpg(make.pid, signal.SIGINT)
    if not has_picture:
        raise InputError(f"make demo failed: {' '.join(log.read_text().splitlines()[-3:])}")
    yield Figure(Row.DEMO_S, waited_s, "")


def _has_picture(out: Path) -> bool:
    """Whether the video has been begun. The empty files by which the demo tries its paths do not count."""
    with suppress(FileNotFoundError):  # one of those has just gone
        return any(path.stat().st_size for path in out.glob("*.mp4"))
    return False
