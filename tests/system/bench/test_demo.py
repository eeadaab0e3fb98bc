import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

from flimcart_firmware.configuration.config import LimitsConfig
from flimcart_tools.bench.demo.host import run_demo
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.simulation.tissue import Patch
from support.live_cart import REAL_TIME

DEMO = [str(Path(sys.executable).with_name("flimcart")), "demo", "--headless"]


@REAL_TIME
def test_a_patch_1_5_ns_shorter_is_found_and_painted_where_it_is(tmp_path):
    limits = LimitsConfig(scan_s=12)
    scenario = Scenario(
        seed=6, patch_shorter_ns=(1.5, 1.5, 1.5), sweep_s=12, limits=limits, controller_speed=25
    )
    run_demo(scenario, tmp_path, window=False)

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["simulated"]
    assert summary["points_received"] == summary["shots_fired"] // 4 > 700
    assert summary["sensitivity"] >= 0.9
    assert summary["specificity"] >= 0.6  # calls lean towards cancer where it is so much of a scan
    assert min(summary["fraction_called"] + summary["fraction_blood"], summary["fraction_placed"]) >= 0.9
    assert (summary["patch_outlined"], summary["regions_elsewhere"]) == (True, 0)
    assert summary["verdict"] == "suspicious"
    assert summary["cancer_outlined"] >= 0.8
    assert summary["healthy_outlined"] <= 0.15
    assert summary["placement_px_median"] < 3
    with (tmp_path / "points.csv").open() as file:
        assert [int(row["point"]) for row in csv.DictReader(file)] == list(range(summary["points_received"]))

    video = cv2.VideoCapture(str(tmp_path / "overlay.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) > 60
    blue, green, red = cv2.split(cv2.imread(str(tmp_path / "overlay.png"))[100:660])
    y, x = np.nonzero((blue < 40) & (green > 220) & (red > 220))  # cancer's colour, in the outline and label
    patch = Patch()
    radii = np.hypot(x - patch.x * 1280, y + 100 - patch.y * 720) / (patch.radius * 1280)
    assert len(radii) > 1000
    assert np.percentile(radii, 99) < 2.5


def test_ctrl_c_leaves_no_process_and_no_traceback(tmp_path):
    command = ["env", "--ignore-signal=INT", *DEMO, "--out", tmp_path]  # as a shell starts a background job
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as demo:
        assert "Warming" in demo.stderr.readline()
        (emulator,) = Path(f"/proc/{demo.pid}/task/{demo.pid}/children").read_text().split()
        children = Path(f"/proc/{emulator}/task/{emulator}/children").read_text().split()
        os.killpg(demo.pid, signal.SIGINT)
        assert "Traceback" not in demo.communicate(timeout=20)[1]
    assert children
    assert not any(Path(f"/proc/{pid}").exists() for pid in (emulator, *children))


def test_a_missing_video_gets_one_line_and_writes_nothing(tmp_path):
    result = subprocess.run([*DEMO, "--video", "gone.mp4"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == "flimcart: gone.mp4: cannot read the video: No such file or directory\n"
    assert not list(tmp_path.iterdir())
