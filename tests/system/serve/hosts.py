"""`make test-serve`: the C host, the GStreamer pipeline and a parent that hangs or dies, on the emulator."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from support.live_cart import QUICK, REAL_TIME, Events, wait_for

EXAMPLES = Path(__file__).parents[3] / "host_sdk/examples/c"
POINTS = 360
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "no_proxy": "127.0.0.1",
}

pytestmark = REAL_TIME


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    subprocess.run(["make", "-s", "-C", EXAMPLES, f"OUT={folder}"], check=True)
    return folder


@pytest.fixture
def emulator():
    with Emulator(QUICK.model_copy(update={"camera": True})) as running:
        yield running


def check_scan(said, picture):
    points, unplaced = map(int, re.search(r"(\d+) points, (\d+) unplaced", said).groups())
    print(f"\n{points} points, {unplaced} unplaced")
    assert points >= POINTS and unplaced < 0.3 * points
    assert "finding: " in said
    picture = picture.astype(int)
    middle = picture[len(picture) // 5 : -len(picture) // 5, : picture.shape[1] * 3 // 4]
    assert np.mean(middle[..., 0] > middle[..., 2] + 30) > 0.002  # healthy calls are blue
    assert np.mean(picture[..., 2] > picture[..., 0] + 30) > 0.5  # and the tissue shows, in its own colour


def test_the_c_host(built, emulator, tmp_path):
    command = [built / "host", emulator.url, "640", "360", str(POINTS), "calls"]
    with (tmp_path / "picture.ppm").open("wb") as picture:
        host = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=picture, stderr=subprocess.PIPE, env=ENVIRONMENT
        )
    deadline_s = time.monotonic() + 60
    with flimcart.VideoSource(emulator.video_url) as video, suppress(BrokenPipeError):
        while time.monotonic() < deadline_s:
            frame = video.read(1)
            if frame:
                host.stdin.write(cv2.cvtColor(frame[0][::2, ::2], cv2.COLOR_BGR2RGB).data)
    said = host.communicate(timeout=20)[1].decode()
    assert host.returncode == 0, said
    check_scan(said, cv2.imread(str(tmp_path / "picture.ppm")))


def test_the_gstreamer_pipeline(built, emulator, tmp_path):
    source = f"souphttpsrc location={emulator.video_url} is-live=true ! multipartdemux ! jpegdec"
    sink = f"jpegenc ! multifilesink location={tmp_path / 'last.jpg'}"
    command = [built / "gstreamer", emulator.url, source, sink, str(POINTS), "calls"]
    host = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=60)
    assert host.returncode == 0, host.stderr
    check_scan(host.stderr, cv2.imread(str(tmp_path / "last.jpg")))


PARENT = """
import json, subprocess, sys, threading, time
command = [sys.executable, "-m", "flimcart", "serve", sys.argv[1]]
child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
child.stdin.write(b'{"type":"capture_background"}\\n{"type":"start_scan","id":1}\\n')
def read():
    for line in child.stdout:
        if json.loads(line).get("id") == 1:
            print(child.pid, line.decode(), end="", flush=True)
threading.Thread(target=read, daemon=True).start()
while True:
    child.stdin.write(b'{"type":"poll"}\\n')
    child.stdin.flush()
    time.sleep(0.03)
"""


@pytest.mark.parametrize(
    ("victim", "fate", "limit_ms"),
    [
        ("parent", signal.SIGKILL, 600),
        ("parent", signal.SIGSTOP, 2000),
        ("child", signal.SIGTERM, 600),
        ("child", signal.SIGKILL, 600),
    ],
)
def test_the_cart_goes_dark_if_either_hangs_or_dies(tmp_path, victim, fate, limit_ms):
    events = Events(tmp_path / "events.jsonl")
    with Emulator(QUICK, events=events.path) as emulator:
        parent = subprocess.Popen([sys.executable, "-c", PARENT, emulator.url], stdout=subprocess.PIPE)
        try:
            child_pid, reply = parent.stdout.readline().split(maxsplit=1)
            assert json.loads(reply)["status"]["emitting"]
            time.sleep(0.3)
            assert events.dark_at_s() is None
            struck_s = time.monotonic()
            os.kill(parent.pid if victim == "parent" else int(child_pid), fate)
            dark_ms = events.dark_after_ms(struck_s)
        finally:
            parent.kill()
            parent.wait()
        print(f"\n{victim}, {fate.name}: dark after {dark_ms:.0f} ms")
        assert 0 < dark_ms <= limit_ms
        stat = Path(f"/proc/{int(child_pid)}/stat")
        wait_for(lambda: not stat.exists() or ") Z " in stat.read_text())
