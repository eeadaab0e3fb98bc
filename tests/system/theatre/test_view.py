"""`flimcart view` in a real window, driven by its keys."""

import math
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import cv2
import msgpack
import numpy as np
import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.theatre.viewer.case_files import CaseFiles
from flimcart_tools.theatre.viewer.console import STALE_VIDEO_S, Console
from flimcart_tools.window import CLOSE, ESCAPE
from support.live_cart import QUICK, REAL_TIME, Events, wait_for

VIEW = [str(Path(sys.executable).with_name("flimcart")), "view"]


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1600x900x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield {**os.environ, "DISPLAY": f":{server.stdout.readline().strip()}"}
        finally:
            server.terminate()


@REAL_TIME
def test_a_case_from_the_keyboard(display, tmp_path):
    events = Events(tmp_path / "events")
    case = tmp_path / "case.flimrec"

    def xdotool(*arguments):
        return subprocess.run(["xdotool", *arguments], env=display, capture_output=True, text=True).stdout

    def press(key):
        """Returns what the viewer then says."""
        xdotool("key", key)
        return viewer.stdout.readline()

    def snapshot():
        picture = cv2.imread(press("p").removeprefix("Saved ").strip()).astype(int)
        return picture, np.sum(picture[150:550, :1000, 0] > picture[150:550, :1000, 2] + 40)

    with Emulator(QUICK.model_copy(update={"camera": True}), events.path) as emulator:
        command = [*VIEW, emulator.url, "--video", emulator.video_url, "--out", tmp_path, "--record", case]
        (tmp_path / "keys.toml").write_text('start_or_stop = "f9"')
        command += ["--keys", tmp_path / "keys.toml"]
        with subprocess.Popen(
            ["timeout", "60", *command], env=display, stdout=subprocess.PIPE, text=True
        ) as viewer:
            try:
                assert viewer.stdout.readline() == f"Recording to {case}\n"
                windows = wait_for(lambda: xdotool("search", "--onlyvisible", "--name", "^flimcart$"))
                xdotool("windowfocus", "--sync", windows.split()[0])
                assert press("m") == "Map: calls.\n"
                assert press("s").endswith("no background: press b\n")
                assert "Background taken" in press("b")
                xdotool("keydown", "F9", "sleep", "1", "keyup", "F9")  # a pedal that is held acts once
                assert viewer.stdout.readline() == "Scan 1 started.\n"
                wait_for(lambda: snapshot()[1] > 5000 or events.dark_at_s())
                assert events.dark_at_s() is None

                emulator.call("interlock", closed=False)
                wait_for(events.dark_at_s)
                assert "interlock" in press("r")
                emulator.call("interlock", closed=True)
                assert "Ready" in press("r")
                assert press("u") == "Scan 1 resumed.\n"
                xdotool("key", "--delay", "0", "space", "z")  # both within one frame
                assert "Stopped" in viewer.stdout.readline()
                xdotool("mousemove", "--window", windows.split()[0], "300", "200", "click", "3")
                assert viewer.stdout.readline() == "Type the mark's text.\n"
                xdotool("type", "--delay", "1", "Frozen section A")
                assert press("Return") == "Marked: Frozen section A.\n"
                assert "Map hidden" in press("h")
                wait_for(lambda: snapshot()[1] < 10)
                assert (press("h"), press("minus")) == ("Map shown.\n", "Opacity: 40%.\n")
                assert [press("m") for _ in range(3)][-1] == "Map: lifetime 1.\n"
                wait_for(lambda: snapshot()[0][185, 1260, 1] > 200)  # the top of the lifetime bar
                assert [press("m") for _ in range(10)][-1] == "Map: calls.\n"
                assert (press("i"), press("i")) == ("Map: outlines.\n", "Map: calls.\n")
                assert press("l").startswith("Click on each side")
                for x in ("300", "400"):
                    xdotool("mousemove", "--window", windows.split()[0], x, "200", "click", "1")
                xdotool("type", "--delay", "1", "6,5")
                assert float(press("Return").split()[2]) == pytest.approx(100 / 6.5, rel=0.05)
                assert f"New case. Take a background. Saved {case}" in press("n")
                wait_for(lambda: snapshot()[1] < 10)
                assert press("v").startswith(f"Saved {tmp_path}/flimcart-")
                xdotool("mousemove", "--window", windows.split()[0], "300", "200", "click", "3")
                assert viewer.stdout.readline() == "Type the mark's text.\n"
                assert press("Return").startswith("Marked")
                assert "not all recorded" in press("n")
                assert press("s") == "The case goes on.\n"
                assert "not all recorded" in press("n")
                assert "New case" in press("y")
                emulator.call("video", connected=False)
                wait_for(lambda: not snapshot()[0][200:600].any())
                emulator.call("video", connected=True)
                xdotool("key", "q")
                assert viewer.wait(20) == 0
            finally:
                viewer.terminate()

    with flimcart.connect(f"replay:{case}", speed=math.inf) as cart:
        assert len(cart.recording.frames_host_ns) > 5
        (mark,) = (msgpack.unpackb(content) for content, _ in cart.recording.notes("mark"))
        assert mark["text"] == "Frozen section A"
        assert (mark["x"], mark["y"]) == pytest.approx((300 / 1280, 200 / 720), abs=0.06)
        cart.start_scan()
        assert next(cart.points()).index == 0


@contextmanager
def viewing_the_sample(folder, speed=1):
    with flimcart.connect("replay:", speed=speed) as cart, flimcart.VideoSource("replay:") as video:
        live = flimcart.LiveOverlay(cart)
        with closing(Console(cart, video, live, CaseFiles(cart, live.crop, folder))) as console:
            yield console, cart, live


def test_a_replay_that_has_ended_still_changes_its_map(tmp_path, capsys):
    with viewing_the_sample(tmp_path, speed=math.inf) as (console, _, live):
        while "has ended" not in capsys.readouterr().out:
            console.next_picture()
        console.click((300, 200))
        for key in "q bb\b\r":  # none of them is a command while a mark is typed
            console.press(key)
        assert ([mark.text for mark in live.marks], console.finished) == (["q b"], False)
        console.press("m")
        time.sleep(STALE_VIDEO_S)  # after which the last frame is drawn again
        before = console.next_picture()[:, :1280].astype(int)
        console.press("c")

        def less_blue():
            return np.sum(console.next_picture()[:, :1280, 0] < before[..., 0] - 80)

        wait_for(lambda: less_blue() > 5000)


def test_the_cavity_is_outlined_by_clicks_and_no_key_is_a_command_meanwhile(tmp_path, capsys):
    with viewing_the_sample(tmp_path, speed=math.inf) as (console, _, live):
        while "has ended" not in capsys.readouterr().out:
            console.next_picture()
        console.click((300, 200), right=False)  # which begins no mark
        console.press("g")
        assert capsys.readouterr().out == "Margin: 5 mm. It needs a scale: press l.\n"
        console.press("a")
        for corner in ((300, 150), (1000, 150), (5, 5)):
            console.click(corner, right=False)
        for key in "\bq\r":
            console.press(key)
        assert "Not outlined: an outline has 3" in capsys.readouterr().out
        console.click((1000, 600))
        console.click((300, 600))
        console.press("\r")
        assert (live.finding().of_cavity, console.finished) == (True, False)
        assert live.finding().coverage.area_px == pytest.approx(700 * 450, rel=0.1)
        for key in "a\r":
            console.press(key)
        assert not live.finding().of_cavity
        for key in "ww":  # no beam has gone round anything
            console.press(key)
        assert "Not traced: no rim" in capsys.readouterr().out
        console.press(ESCAPE)
        assert not live.tracing
        console.press("x")
        console.press(CLOSE)
        assert console.finished


def test_the_cavity_is_outlined_by_the_beams_path_between_two_presses(tmp_path, capsys):
    with viewing_the_sample(tmp_path, speed=math.inf) as (console, _, live):
        while live.points < 300:
            console.next_picture()
        console.press("w")
        assert capsys.readouterr().out == "Follow the cavity's rim with the beam, then press w.\n"
        path = []
        while live.points < 700:  # more than a turn of the sample's spiral
            console.next_picture()
            path += [anchor for _, anchor in live.anchored]
        console.press("w")
        assert capsys.readouterr().out == "Cavity outlined.\n"
        assert live.finding().of_cavity and not live.tracing
        enclosed_px = cv2.contourArea(cv2.convexHull(np.array(path, np.float32)))
        assert live.finding().coverage.area_px == pytest.approx(enclosed_px, rel=0.1)


def test_the_text_of_a_refused_mark_gives_no_commands(tmp_path, capsys):
    with viewing_the_sample(tmp_path) as (console, _, live):
        for key in "xsquamous\r":  # there is no beam yet
            console.press(key)
        assert capsys.readouterr().out == "The beam is not in view: right-click on the place to mark.\n"
        assert (live.marks, console.finished) == ([], False)
        console.press("q")
        assert console.finished


def test_a_stop_that_quitting_overtakes_blames_no_cable(tmp_path, capsys):
    closed = threading.Event()

    def stop_scan():
        closed.wait(20)
        raise flimcart.LinkLost("check the cable")

    with viewing_the_sample(tmp_path) as (console, cart, _):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cart, "request_stop", lambda: stop_scan)
            console.press(" ")
            console.press("q")
            time.sleep(0.1)
        closed.set()
    assert capsys.readouterr().out == ""


def test_frames_that_the_viewer_skips_are_counted_in_its_recording(tmp_path):
    counts = []
    files = CaseFiles(None, (0, 0, 1, 1), tmp_path)
    files.add_frame(("before the recording", 0), 5)
    files.recorder = SimpleNamespace(add_frame=lambda frame, host_ns, missed: counts.append(missed))
    for skipped in (5, 8, 8):
        files.add_frame(("frame", 0), skipped)
    assert counts == [0, 3, 0]


def test_no_display_gets_one_line():
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    result = subprocess.run([*VIEW, "--video", "a.mp4"], env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("flimcart: there is no display")


def test_a_display_that_does_not_answer_gets_one_line(tmp_path):
    environment = {**os.environ, "DISPLAY": str(tmp_path / "absent:0"), "WAYLAND_DISPLAY": ""}
    result = subprocess.run([*VIEW, "replay:"], env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.endswith("flimcart: the display cannot be opened: check DISPLAY, or use ssh -X\n")
