"""The measured specimen, played through the real firmware and SDK.

It plays at twice its own pace, in 50 s. Every row is still played, and the beam is harder to follow.
"""

import csv
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

from support.live_cart import REAL_TIME

DEMO = [str(Path(sys.executable).with_name("flimcart")), "demo", "--headless"]


@REAL_TIME
def test_the_measured_specimens_mass_is_outlined_and_its_mucosa_is_not(shared_data, tmp_path):
    """A check of the software, and not of accuracy: the demo's model learnt this specimen's contrast."""
    specimen = shared_data / "specimen"
    with (specimen / "run2.csv").open() as measured:
        rows = list(csv.DictReader(measured))
    table = tmp_path / "run2.csv"  # with no labels beside it
    with table.open("w", newline="") as hastened:
        writer = csv.DictWriter(hastened, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"time_s": float(row["time_s"]) / 2} for row in rows)
    command = [*DEMO, "--out", tmp_path, "--measured", table, "--video", specimen / "photo.jpg"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["verdict"], summary["cancer_outlined"], summary["simulated"]) == (
        "suspicious",
        None,
        True,
    )
    assert printed.splitlines()[-1].startswith("Suspicious: ")

    places = [(float(row["x_px"]), float(row["y_px"])) for row in rows]
    with (specimen / "run2_labels.csv").open() as labels:
        label = np.array([row["label"] for row in csv.DictReader(labels)])
    outlines = [np.array(each, np.float32) for each in summary["outlines_px"]]
    inside = np.array([any(cv2.pointPolygonTest(each, xy, False) >= 0 for each in outlines) for xy in places])
    mass = inside[label == "cancer"].mean()
    mucosa = inside[label == "healthy"].mean()
    print(f"\n{mass:.0%} of the mass and {mucosa:.0%} of the mucosa are outlined")
    assert mass >= 0.8
    assert mucosa <= 0.15
