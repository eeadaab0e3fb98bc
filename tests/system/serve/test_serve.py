"""`flimcart serve` as a real child process. hosts.py has the C hosts, and the lasers' limits in real time."""

import json
import mmap
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from jsonschema import Draft202012Validator

import flimcart
from flimcart.serve import commands, events
from flimcart.serve.schema import schema_json
from flimcart.serve.screen import Screen
from flimcart_tools.bench.emulator.launcher import Emulator
from support.host.scenes import cavity
from support.live_cart import QUICK, REAL_TIME

pytestmark = REAL_TIME


class Child:
    def __init__(self, *arguments):
        command = [sys.executable, "-m", "flimcart", "serve", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ready = self.next("ready")

    def send(self, kind, /, **fields):
        self.process.stdin.write(json.dumps({"type": kind, **fields}).encode() + b"\r\n")
        self.process.stdin.flush()

    def next(self, kind):
        return next(event for event in map(json.loads, self.process.stdout) if event["type"] == kind)

    def ask(self, kind, /, **fields):
        self.send(kind, **fields)
        reply = self.next("reply")
        assert reply["error"] is None, reply["detail"]
        return reply["status"]

    def show_frames(self, count):
        self.send("open_video", width=320, height=180, pixel_format="bgr")
        video = self.next("video")
        self.next("reply")
        with Path(video["path"]).open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            for index in range(count):
                memory[: video["frame_bytes"]] = cavity()[::3, ::3][:180, index : index + 320].tobytes()
                self.send("frame", slot=0)
                self.next("progress")

    def end(self):
        last = json.loads(self.process.communicate(timeout=20)[0].splitlines()[-1])
        assert (last, self.process.returncode) == ({"type": "ended", "error": None}, 0)


def test_a_case_is_recorded_with_its_frames_and_identity_and_another_child_restores_it(tmp_path):
    path = tmp_path / "case.flimrec"
    with Emulator(QUICK) as emulator:
        child = Child(emulator.url)
        child.ask("record", path=str(path), raw=False)
        child.ask("identify", patient_id="0042")
        child.ask("capture_background")
        case = child.ask("start_scan")["case"]
        child.show_frames(5)
        child.ask("mark", text="frozen section", xy_px=[100, 80])
        time.sleep(0.5)  # the map is saved twice a second
        child.show_frames(2)
        child.end()
        again = Child(emulator.url, "--restore", path)
        again.send("describe")
        assert [mark["text"] for mark in again.next("case")["marks"]] == ["frozen section"]
        status = again.ready["cart"]["status"]
        assert (status["case"], status["scan"]["end"], status["fault"]) == (case, "stopped", None)
        again.end()
    with flimcart.Recording(path) as recording:
        assert len(recording.frames_host_ns) == 7 and recording.identity.patient_id == "0042"


def test_a_cart_that_is_not_there_is_the_only_line(tmp_path):
    command = [sys.executable, "-m", "flimcart", "serve", f"serial:{tmp_path / 'absent'}"]
    result = subprocess.run(command, input="", capture_output=True, text=True)
    assert result.returncode == 1 and "no cart at" in json.loads(result.stdout)["error"]


def test_a_recorded_scans_placed_points_and_region_are_the_overlays_own():
    heard = []
    with flimcart.connect("replay:", speed=float("inf")) as cart, flimcart.VideoSource("replay:") as video:
        live = flimcart.LiveOverlay(cart)
        screen = Screen(cart, live, flimcart.ColourSpace(), lambda each: heard.append(events.encode(each)))
        for frame, host_ns in video:
            if not heard:
                height, width = frame.shape[:2]
                screen.open(commands.OpenVideo(width=width, height=height, pixel_format="bgr"))
                memory = np.memmap(json.loads(heard[0])["path"], shape=frame.shape, mode="r+")
            memory[:] = frame
            screen.show(commands.Frame(slot=0), host_ns, skip=None)
        regions = live.regions()
    heard = list(map(json.loads, heard))
    placed = [point for each in heard if each["type"] == "progress" for point in each["placed"]]
    assert len(placed) == sum(scan.points - scan.unplaced for scan in live.scans) - live.waiting > 300
    finding = [each for each in heard if each["type"] == "finding"][-1]
    Draft202012Validator(json.loads(schema_json())).validate(finding)
    assert finding["verdict"] == "suspicious"
    assert finding["regions"][0]["centre_px"] == pytest.approx(regions[0].on_screen.centre_px, abs=15)
