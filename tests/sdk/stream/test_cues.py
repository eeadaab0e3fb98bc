"""Cues, from the real box through the real SDK on a fake clock, and on many simulated cavities."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import flimcart
from flimcart.stream.cues import CueWatch
from flimcart_firmware.drivers import Switches
from flimcart_kernel import Caller, Model
from flimcart_protocol import messages
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.simulation.cohorts.cavity_scans import simulate_scan
from support.box.fake_box import MS, FakeBox
from support.host.fake_threads import fake_threads
from support.host.fake_wire import Wire

# Healthy tissue, a pool of blood, healthy tissue and then the patch's middle, half a second on each.
STOPS = [(0.3, 0.3), (0.3, 0.7), (0.4, 0.6), (0.58, 0.46)]
PATH = [
    {"at_s": 0.5 * index + late_s, "x": x, "y": y}
    for index, (x, y) in enumerate(STOPS)
    for late_s in (0, 0.499)
]
PLAIN = {"typical_patient": True, "film_fraction": 0, "cautery_fraction": 0, "fat_fraction": 0}


@contextmanager
def connected(folder, monkeypatch, scene):
    box = FakeBox(folder, scene=scene)
    box.host.ask(messages.Goodbye())
    box.host.reading = False
    with fake_threads(lambda: box.now_ns, lambda: box.run(0.001)) as threads:
        monkeypatch.setattr("flimcart.client.cart.open_transport", Wire(threads, box.host.port).open)
        with flimcart.connect() as cart:
            box.with_background()
            yield box, cart


def test_each_cue_comes_within_150_ms_of_its_cause(tmp_path, monkeypatch):
    keys = {"path": PATH, "blood": [{"x": 0.3, "y": 0.7}], "patch_shorter_ns": (1.3, 0.6, 0.2)}
    scene = Scene(Scenario(camera=False, **keys, **PLAIN))
    with connected(tmp_path, monkeypatch, scene) as (box, cart):
        heard = []
        polled = []
        cart.on_cue(lambda cue: (heard.append((cue, box.now_ns)), 1 / 0))  # a listener's error harms nothing
        cart.start_scan()
        began_ns = box.now_ns
        scene.begin_scan(began_ns)
        while box.now_ns < began_ns + 2100 * MS:
            polled += cart.poll(0.05)
        stopped_ns = box.now_ns
        cart.stop_scan()
        polled += cart.poll(0.05)
    assert [event for event in polled if isinstance(event, flimcart.Cue)] == [cue for cue, _ in heard]
    assert [cue.kind for cue, _ in heard] == [
        "lasers_on",
        "no_call",
        "suspicious",
        "suspicious",
        "lasers_off",
    ]
    causes_ns = {1: began_ns + 500 * MS, 2: began_ns + 1500 * MS, 4: stopped_ns}
    delays_ms = [(heard[index][1] - cause_ns) / MS for index, cause_ns in causes_ns.items()]
    print(delays_ms)
    assert all(0 <= each < 150 for each in delays_ms)


def test_a_fault_is_cued_once(tmp_path, monkeypatch):
    with connected(tmp_path, monkeypatch, Scene(Scenario(camera=False, path=PATH[:1], **PLAIN))) as (
        box,
        cart,
    ):
        kinds = []
        cart.on_cue(lambda cue: kinds.append(cue.kind))
        cart.start_scan()
        box.hardware.gate.inputs = Switches(False, True)
        for _ in range(20):
            cart.poll(0.05)
    assert kinds == ["lasers_on", "fault", "lasers_off"]


def suspicious_cues(scan, model):
    """The points at which one came."""
    watch = CueWatch()
    status = SimpleNamespace(emitting=True, fault=None, scan=SimpleNamespace(no_calls=None, context="cavity"))
    watch.follow_status(status)
    points = (
        SimpleNamespace(scan=1, device_ns=round(time_s * 1e9), score=None if np.isnan(score) else score)
        for time_s, score in zip(
            scan.times_s, Caller(model, True).call(scan.features_ns, scan.light).score, strict=True
        )
    )
    return np.flatnonzero(["suspicious" in watch.follow_point(point) for point in points])


def test_clear_cavities_do_not_chatter_and_patches_are_heard():
    model = Model.load(DEMO_MODEL_PATH)
    a_minute = [len(suspicious_cues(simulate_scan(seed, seconds=60), model)) for seed in range(300, 312)]
    patched = [simulate_scan(seed, 150, seconds=30) for seed in range(300, 312)]
    heard = [scan.is_cancer[suspicious_cues(scan, model)].any() for scan in patched]
    print(a_minute, np.mean(heard))
    assert np.median(a_minute) <= 1
    assert np.mean(a_minute) <= 2
    assert np.mean(heard) >= 0.8


@pytest.mark.parametrize(
    "scan", [{"no_calls": "no model", "context": "cavity"}, {"no_calls": None, "context": "standard"}]
)
def test_a_scan_that_expects_no_calls_is_silent(scan):
    watch = CueWatch()
    watch.follow_status(SimpleNamespace(emitting=True, fault=None, scan=SimpleNamespace(**scan)))
    assert not any(
        watch.follow_point(SimpleNamespace(scan=1, device_ns=at * 8 * MS, score=None)) for at in range(200)
    )
