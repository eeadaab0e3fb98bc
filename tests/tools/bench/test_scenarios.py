"""Scenario files, and what a scenario puts under the probe. The whole loop runs on a fake clock."""

import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from flimcart_kernel import InputError
from flimcart_tools.bench.emulator.devices.lab_replay import LabReplay
from flimcart_tools.bench.emulator.faults import FaultSchedule
from flimcart_tools.bench.emulator.operation.scenario import (
    Blood,
    Fault,
    LookAlike,
    Replay,
    Scenario,
    Steel,
    Waypoint,
    load_scenario,
)
from flimcart_tools.bench.emulator.operation.scene import Scene
from support.box.fake_box import CALIBRATION, FakeBox

PAGE = (Path(__file__).parents[3] / "docs/bench.md").read_text()
ACROSS = (Waypoint(at_s=0, x=0.2, y=0.7), Waypoint(at_s=1.5, x=0.5, y=0.7))


@pytest.fixture
def load(tmp_path):
    def load(text, **overrides):
        (tmp_path / "case.toml").write_text(text, encoding="utf-8-sig")
        return load_scenario(tmp_path / "case.toml", **overrides)

    return load


def scan(folder, ms, **keys):
    """Each point, with its seconds from the start."""
    scene = Scene(Scenario(camera=False, film_fraction=0, **keys))
    cart = FakeBox(folder, scene=scene).scanning()
    scene.begin_scan(cart.now_ns)
    began_ns = cart.now_ns
    cart.run(ms)
    return [((point.device_ns - began_ns) / 1e9, point) for point in cart.points]


def test_the_manual_lists_every_key_and_fault_and_its_examples_load(load):
    for name in {*Scenario.model_fields, *Fault.model_fields} - {"firmware", "usb", "sent_log"}:
        assert re.search(rf"`\[*{name}\]*`", PAGE), name
    assert all(f"| `{kind}` |" in PAGE for kind in Fault.model_fields["kind"].annotation.__args__)
    examples = re.findall(r"(?s)```toml\n(.*?)```", PAGE)
    assert [load(each) != Scenario() for each in examples if "[bench]" not in each] == [True, True]


def test_paths_are_the_files_own_and_options_win(load, tmp_path):
    scenario = load('video = "a.mp4"\ndetectors = ["d/1.mat"]\nseed = 3\ndye_ns = 2\n', seed=4, model=None)
    assert (scenario.video, scenario.detectors) == (tmp_path / "a.mp4", (tmp_path / "d/1.mat",))
    assert (scenario.seed, scenario.dye_ns) == (4, (2.0,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("distance = 3", "distance is not a setting here: did you mean distance_mm"),
        ("motion = nan", "motion = nan"),
        ('[[fault]]\nkind = "unplug"\n[[fault]]\nkind = "fire"', r"fault\.2\.kind = 'fire': .*'saturation'"),
        ('[[fault]]\nkind = "unplug"\nchannel = 2', r"fault\.1 is of kind unplug, which takes no channel"),
        ('[[fault]]\nkind = "unplug"\nfor_s = 2', "needs at_s"),
        ('[fault]\nkind = "unplug"', r"fault needs double brackets: \[\[fault\]\]"),
        ("path = [{at_s = 1, x = 0, y = 0}, {at_s = 1, x = 1, y = 1}]", "path needs a rising at_s"),
        ("[[blood]]\nx = 640\ny = 0.5", r"blood\.1\.x = 640"),
        ('[replay]\nscan = "a"\nbackground = "b"', "needs the `detectors`"),
        ('firmware = ["touch", "x"]', "firmware is not a setting"),
        ("seed = ", "line 1|end of document"),
    ],
)
def test_a_mistake_is_refused_by_name(load, text, message):
    with pytest.raises(InputError, match=rf"case\.toml: .*({message})"):
        load(text)


def test_overlapping_faults_of_a_kind_end_with_the_last():
    changes = []
    schedule = FaultSchedule(lambda now_ns, kind, active: changes.append((now_ns / 1e9, kind, len(active))))
    timed = [Fault(kind="unplug", at_s=at_s, for_s=2) for at_s in (1, 2)]
    schedule.replace([*timed, Fault(kind="saturation")], 0)
    for second in range(20):
        if second == 10:
            schedule.begin_scan(second * 10**9)
        schedule.advance(second * 10**9)
    assert changes == [
        (0, "saturation", 1),
        (11, "unplug", 1),
        (12, "unplug", 2),
        (13, "unplug", 1),
        (14, "unplug", 0),
    ]


@pytest.mark.parametrize(
    "obstacle",
    [
        {"steel": (Steel(x=0.35, y=0.5, width=0.1),)},
        {"blood": (Blood(x=0.35, y=0.7, radius=0.05),)},
        {"blood": (Blood(x=0.35, y=0.7, radius=0.05, depth_mm=0.05),)},
    ],
    ids=["steel", "pool", "film"],
)
@pytest.mark.parametrize("distance_mm", [0, 2])
def test_steel_and_blood_get_no_call_and_the_tissue_beside_them_does(tmp_path, obstacle, distance_mm):
    points = scan(tmp_path, 1300, path=ACROSS, distance_mm=distance_mm, **obstacle)
    over = [point for at_s, point in points if 0.51 < at_s < 0.99]
    assert len(over) > 50
    assert {(point.label, point.score) for point in over} == {(None, None)}
    assert all(point.label for at_s, point in points if 0.1 < at_s < 0.49 or at_s > 1.1)


def test_obstacles_are_drawn_where_they_are():
    scene = Scene(Scenario(motion=0, blood=(Blood(x=0.2, y=0.3),), steel=(Steel(x=0.7, y=0.8),)))
    frame = scene.picture(0, scene.started_ns, beam_lit=False)
    assert frame[[216, 650], [256, 896]].ravel().tolist() == pytest.approx([18, 10, 96, 189, 185, 185], abs=8)


def test_a_dye_reads_as_its_lifetimes(tmp_path):
    points = scan(tmp_path, 700, sample="dye", dye_ns=(1.35, 2.5, 4.56))
    good = [point.lifetimes_ns for _, point in points[-30:] if point.status == "ok"]
    assert len(good) >= 29
    means_ns = np.mean(good, axis=0)
    assert means_ns == pytest.approx((1.35, 2.5, 4.56), abs=0.06)


def test_a_probe_that_is_drawn_away_takes_more_gain_and_then_gets_no_call(tmp_path):
    path = (Waypoint(at_s=0, x=0.3, y=0.3), Waypoint(at_s=1.5, x=0.3, y=0.3, distance_mm=32))
    points = scan(tmp_path, 1500, path=path)
    near, further = (next(point for at_s, point in points if at_s > wanted_s) for wanted_s in (0.05, 0.25))
    assert near.status == further.status == "ok"
    assert further.control_v[1] > near.control_v[1] + 0.1
    assert further.lifetimes_ns == pytest.approx(near.lifetimes_ns, abs=0.3)
    assert Counter(point.status for at_s, point in points if at_s > 1.2).keys() == {"weak"}


def test_a_replay_refuses_detectors_that_are_not_the_scans(shared_data):
    files = Replay(scan=shared_data / "scan/scan.tdms", background=shared_data / "scan/background.tdms")
    four = type(CALIBRATION)((*CALIBRATION.detectors, CALIBRATION.detectors[0]), simulated=True)
    with ExitStack() as stack, pytest.raises(InputError, match="3 channels, for 4 detectors"):
        LabReplay(files, four, stack)


def test_look_alikes_and_a_broken_beam_are_in_the_picture():
    things = [
        {"kind": "pin", "x": 0.15, "y": 0.25},
        {"kind": "glove", "x": 0.85, "y": 0.8},
        {"kind": "nodule", "x": 0.15, "y": 0.8},
        {"kind": "beam", "x": 0.85, "y": 0.25, "at_s": 2},
    ]
    scene = Scene(Scenario(look_alike=tuple(LookAlike(**each) for each in things), beam="broken", motion=0))
    scene.begin_scan(scene.started_ns)

    def blue_things(at_s, lit=False):
        frame = scene.picture(0, scene.started_ns + at_s * 10**9, beam_lit=lit).astype(int)
        blue = frame[..., 0] > frame[..., 1] + 40
        return [bool(blue[int(each["y"] * 720) + 18, int(each["x"] * 1280)]) for each in things], blue.sum()

    assert blue_things(1)[0] == [True, True, True, False]
    assert all(blue_things(3)[0])
    assert blue_things(1, lit=True)[1] > blue_things(1)[1] + 1000
