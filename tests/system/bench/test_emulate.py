"""`flimcart emulate` as a user runs it, with controllers as slow as the real ones."""

import os
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import flimcart
from support.live_cart import REAL_TIME, Events, wait_for

pytestmark = REAL_TIME
EMULATE = [str(Path(sys.executable).with_name("flimcart")), "emulate"]


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def running(tmp_path):
    events = Events(tmp_path / "events.jsonl")
    command = [*EMULATE, "--events", events.path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            yield process, process.stdout.readline().strip(), events
        finally:
            process.kill()


def test_the_ten_line_host_gets_placed_calls_and_ctrl_c_leaves_nothing(running):
    process, url, events = running
    with flimcart.connect(url) as cart:
        assert not [event for event in events.all() if "laser" in event]
        cart.capture_background()
        cart.start_scan()
        points = list(islice(cart.points(), 120))
    assert np.mean([bool(point.label and point.position) for point in points]) > 0.8
    assert events.dark_at_s()

    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=20)[1]
    assert process.returncode == 0
    assert not alive(events.firmware_pid)
    assert not Path(url.removeprefix("serial:")).parent.exists()


def test_a_killed_command_takes_its_processes_with_it(running):
    process, url, events = running
    process.kill()
    wait_for(lambda: not alive(events.firmware_pid) and not Path(url.removeprefix("serial:")).parent.exists())


@pytest.mark.parametrize(
    ("option", "exists", "cause"),
    [
        ("--video", True, "not a video"),
        ("--model", True, "not a flimcart model"),
        ("--detectors", False, "No such file"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, option, exists, cause):
    path = tmp_path / "input.mat"
    if exists:
        path.write_text("junk")
    arguments = [path] * (3 if option == "--detectors" else 1)
    result = subprocess.run([*EMULATE, option, *arguments], capture_output=True, text=True, timeout=60)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, result.stdout) == (1, "")
    assert str(path) in line
    assert cause in line
