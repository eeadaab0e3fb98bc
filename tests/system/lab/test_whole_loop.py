"""Record, label, train, upload, scan, and find the patch: the real firmware on the emulator's patients."""

import csv
import hashlib
import math

import cv2
import numpy as np

import flimcart
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.commands.lab.label import label
from flimcart_tools.commands.lab.train import train
from flimcart_tools.files.writing.kinds import irreplaceable
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.lab.labelling.labeller import open_labeller
from flimcart_tools.simulation.tissue import Cavity, Patch
from support.box.recorded_box import HOST_AHEAD_NS, HOST_DELAY_NS, RecordedBox

SIZE = np.array([640, 360])


def record(folder, seed, seconds, *, patch, model=None):
    """The box has no model but the one given. Only a patient with a patch is filmed."""
    folder.mkdir()
    # Three short scans cannot show how patients differ, so those with a patch are typical.
    scenario = Scenario(seed=seed, sweep_s=seconds, typical_patient=True, film_fraction=0)
    box = RecordedBox(folder, scenario, 15 * patch, files=["calibration"])
    if not patch:
        box.scene.cavity = Cavity(seed)
    if model:
        box.upload_model(model.read_bytes())
    with box.record(folder / "case.flimrec"):
        box.background() if patch else box.with_background()
        box.scan(seconds)
    return box


def true_pixels(box, tissue_xy, host_ns):
    return (
        box.scene.pixels_of(tissue_xy, host_ns - HOST_AHEAD_NS - HOST_DELAY_NS) + 0.5
    ) * SIZE / box.scene.size - 0.5


def test_yesterdays_cases_become_a_model_that_finds_tomorrows_patch(tmp_path):
    patch, first = Patch(), record(tmp_path / "a", 1, 4, patch=True)
    record(tmp_path / "b", 2, 2, patch=False)
    record(tmp_path / "c", 3, 2, patch=False)
    assert {point.score for point in first.points} == {None}

    # The pathologist knows where the patch is in the frame, and nothing of the points.
    with open_labeller(tmp_path / "a/case.flimrec", None, None) as labeller:
        outputs = Outputs("label")
        labeller.export(outputs.claim(tmp_path / "frame.png", irreplaceable), outputs)
        host_ns = labeller.recording.frames_host_ns[labeller.references[0].number]
    rays = np.exp(2j * np.pi * np.arange(60) / 60).view(float).reshape(-1, 1, 2) * (1, 16 / 9)
    along = (patch.x, patch.y) + rays * np.linspace(0, 2 * patch.radius, 200)[:, None]
    edge = along[np.arange(60), first.scene.cavity.is_cancer(along).sum(axis=1)]
    picture = cv2.imread(tmp_path / "frame.png")
    cv2.circle(picture, (320, 180), 170, (76, 177, 34), cv2.FILLED, cv2.LINE_AA)
    cv2.fillPoly(
        picture, [np.rint(true_pixels(first, edge, host_ns)).astype(np.int32)], (36, 28, 237), cv2.LINE_AA
    )
    cv2.imwrite(tmp_path / "painted.jpg", picture)
    label(tmp_path / "a/case.flimrec", painted=[tmp_path / "painted.jpg"], out=tmp_path / "labels.csv")
    with (tmp_path / "labels.csv").open() as file:
        labels = np.array([row["label"] for row in csv.DictReader(file)])
    truth = np.where(first.scene.cavity.is_cancer(first.tissue_xy(first.points)), "cancer", "healthy")
    assert (labels == "cancer").sum() > 40
    labelled, right = (labels != "").mean(), (labels == truth)[labels != ""].mean()
    print(f"{labelled:.1%} of {len(labels)} points labelled, {right:.1%} of those rightly")
    assert labelled > 0.9
    assert right > 0.98

    rows = [
        "patient,scan,labels",
        "A,a/case.flimrec,labels.csv",
        "B,b/case.flimrec,healthy",
        "C,c/case.flimrec,healthy",
    ]
    (tmp_path / "COHORT.csv").write_text("\n".join(rows))
    train(tmp_path / "COHORT.csv", model := tmp_path / "new.flimmodel", jobs=1)

    new = record(tmp_path / "d", 4, 6, patch=True, model=model)
    assert new.status.model_sha256 == hashlib.sha256(model.read_bytes()).hexdigest()
    url = f"replay:{tmp_path / 'd/case.flimrec'}"
    with flimcart.connect(url, speed=math.inf) as cart, flimcart.VideoSource(url) as video:
        live = flimcart.LiveOverlay(cart)
        for frame, host_ns in video:
            live.compose(frame, host_ns)
    outline = live.tracker.locate(live.overlay.regions()[0].outline)
    centre = true_pixels(new, [(patch.x, patch.y)], host_ns)[0]
    off = np.hypot(*(outline.mean(axis=0) - centre)) / (patch.radius * SIZE[0])
    print(f"the largest region is {off:.2f} patch radii from the patch")
    assert off < 0.5
