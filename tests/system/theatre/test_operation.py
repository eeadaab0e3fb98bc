"""The case of docs/operation.md, through the viewer's own keys and clicks, on the running emulator.

With FLIMCART_PICTURES set to a folder, it also saves that page's pictures there.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import cv2
import numpy as np
import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import load_scenario
from flimcart_tools.simulation.hand.routes import CAVITY_RADII_PX
from flimcart_tools.simulation.tissue import FRAME_WIDTH_MM
from flimcart_tools.theatre.viewer.case_files import CaseFiles
from flimcart_tools.theatre.viewer.console import Console
from support.live_cart import QUICK, REAL_TIME

SCENARIO = Path(__file__).parents[3] / "docs/operation/cavity.toml"
FRAME_PX = np.array([1280, 720])


class Surgeon:
    """Sees where the tissue truly is on the screen, as a person would."""

    def __init__(self, stack, scenario, recording):
        self.emulator = stack.enter_context(Emulator(scenario))
        self.cart = stack.enter_context(flimcart.connect(self.emulator.url))
        video = stack.enter_context(flimcart.VideoSource(self.emulator.video_url))
        self.live = flimcart.LiveOverlay(self.cart)
        files = CaseFiles(self.cart, self.live.crop, recording.parent)
        files.start_recording(recording)
        self.console = stack.enter_context(closing(Console(self.cart, video, self.live, files)))

    def watch(self, done=None, seconds=20):
        """Until `done`, or with none, for that long."""
        deadline = time.monotonic() + seconds
        while not (done and done()):
            if time.monotonic() > deadline:
                assert done is None, "gave up waiting"
                return
            self.console.next_picture()

    def type(self, keys):
        for key in keys:
            self.console.press(key)

    def click(self, places):
        self.console.next_picture()
        seen = self.emulator.call(
            "truth_in_frame", xy=np.array(places).tolist(), moment_ns=time.monotonic_ns() - 10**8
        )
        for xy_px in seen["xy_px"]:
            self.console.click(xy_px, right=False)

    def scan(self, seconds):
        scans = len(self.live.scans)
        self.type("s")
        self.watch(lambda: len(self.live.scans) > scans)
        self.watch(seconds=seconds)
        self.type(" ")
        self.watch(lambda: self.live.finished)
        self.watch(seconds=0.6)
        print(self.live.finding().line)
        return self.live.finding()

    def photograph(self, name):
        folder = os.environ.get("FLIMCART_PICTURES")
        if folder:
            picture = cv2.resize(
                self.console.next_picture(), None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA
            )
            cv2.imwrite(f"{folder}/{name}.jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])


def width_mm(cavity):
    """Of a circle with the area of the cancer that is left."""
    grid = np.dstack(np.meshgrid(np.arange(0, 1280, 4), np.arange(0, 720, 4))) / FRAME_PX
    return 2 * np.sqrt(16 * cavity.is_cancer(grid).sum() / np.pi) * FRAME_WIDTH_MM / 1280


@REAL_TIME
def test_a_cancer_is_measured_partly_cut_found_again_cut_away_and_reported(tmp_path):
    cv2.setNumThreads(1)
    scenario = load_scenario(SCENARIO, controller_speed=QUICK.controller_speed)
    (steel,) = scenario.steel
    cavity = scenario.cavity(16 / 9)
    with ExitStack() as stack:
        surgeon = Surgeon(stack, scenario, tmp_path / "case.flimrec")
        surgeon.watch(lambda: surgeon.live.tracker.view)
        surgeon.type("b")
        surgeon.watch(lambda: surgeon.cart.status.background and surgeon.cart.status.state == "ready")

        turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        surgeon.type("a")
        surgeon.click(0.5 + np.column_stack([np.cos(turns), np.sin(turns)]) * CAVITY_RADII_PX / FRAME_PX)
        surgeon.type("\rl")
        surgeon.click([(steel.x + side * steel.width / 2, steel.y + 0.02) for side in (-1, 1)])
        surgeon.type("5\rg")
        assert surgeon.live.mm_per_px() == pytest.approx(FRAME_WIDTH_MM / 1280, rel=0.1)

        first = surgeon.scan(30)
        surgeon.photograph("found")
        assert (first.verdict, first.of_cavity, len(first.regions)) == ("suspicious", True, 1)
        assert first.regions[0].diameter_mm == pytest.approx(width_mm(cavity), rel=0.2)

        second = surgeon.scan(12)
        surgeon.photograph("left")
        cavity.cut(scenario.cut[0].removes)
        assert (second.verdict, second.earlier[0].state) == ("suspicious", "still_suspicious")
        assert second.regions[0].diameter_mm == pytest.approx(width_mm(cavity), rel=0.3)
        assert surgeon.live.mm_per_px() == pytest.approx(0.8 * FRAME_WIDTH_MM / 1280, rel=0.1)

        third = surgeon.scan(58)
        surgeon.photograph("removed")
        assert third.verdict == "nothing_found"
        assert {each.state for each in third.earlier} == {"nothing_found"}
        assert third.limit_mm < width_mm(cavity)

    command = [Path(sys.executable).with_name("flimcart"), "report", "case.flimrec", "--out", "report"]
    subprocess.run(command, cwd=tmp_path, check=True)
    report = json.loads((tmp_path / "report/report.json").read_text())
    assert [scan["verdict"] for scan in report["scans"]] == ["suspicious", "suspicious", "nothing_found"]
    assert [scan["line"] for scan in report["scans"][:2]] == [first.line, second.line]
    assert report["scans"][2]["limit_mm"] == pytest.approx(third.limit_mm, abs=0.01)
    (case,) = report["cases"]
    assert case["line"] == third.line
    assert report["verdict"] == "nothing_found"
    assert case["line"].endswith("of the cavity; 2 earlier regions rescanned")
    story = [(each["scan"], each["state"]) for each in case["earlier_regions"]]
    assert story[:2] == [(1, "nothing_found"), (2, "nothing_found")]
    assert case["earlier_regions"][0]["diameter_mm"] == pytest.approx(first.regions[0].diameter_mm, abs=0.5)
