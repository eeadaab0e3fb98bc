"""Bench mode on exported waveforms, fixed-gain samples, and asking before a real laser fires."""

import io
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from flimcart_firmware import drivers
from flimcart_firmware.configuration.config import BenchConfig, load_config
from flimcart_firmware.configuration.hardware import bench_hardware, open_hardware
from flimcart_kernel import Calibration, InputError, Sampling
from flimcart_protocol.messages import CaptureBackground, Sample, StartScan, Stop, Waveforms, Welcome
from flimcart_tools import prompts
from flimcart_tools.bench.acceptance.generator import export_waveforms
from flimcart_tools.bench.emulator.operation.scenario import Scenario, Waypoint
from support.box.fake_box import MS, FakeBox


class Generator(drivers.Digitizer):
    """A real digitizer, with noise of its own, on a generator that loops a CSV file and never stops."""

    channels = 3
    shot_rate_hz = 480.0
    sampling = Sampling(0.4, 400, 2 / 65536, -32768, 32704)

    def __init__(self, cart):
        self.cart = cart
        self.rng = np.random.default_rng(0)
        self.records_v = np.full((3, 4, 400), 0.1)

    def play(self, path):
        self.records_v = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4)).T.reshape(3, -1, 400)
        self.played = 0

    def read(self, timeout_s):
        times_ns = self.cart.now_ns + np.arange(1, 5) * round(1000 * MS / 480)
        self.cart.now_ns = int(times_ns[-1])
        self.played = getattr(self, "played", 0) + 4
        volts = self.records_v.take(range(self.played - 4, self.played), axis=1, mode="wrap")
        levels = np.rint((volts + self.rng.normal(0, 0.0028, volts.shape) - 0.8) * 512)
        return drivers.Shots(times_ns, (levels * 64).astype(np.int16))


def test_exported_waveforms_give_their_true_lifetimes_and_calls_in_bench_mode(tmp_path):
    path = (Waypoint(at_s=0, x=0.57, y=0.46), Waypoint(at_s=1, x=0.8, y=0.46))
    control_v = export_waveforms(Scenario(path=path, patch_shorter_ns=(1.5,) * 3), 40, tmp_path)
    truth = np.loadtxt(tmp_path / "truth.csv", delimiter=",", skiprows=1, usecols=range(1, 5))

    def hardware(cart):
        cart.generator = Generator(cart)
        return bench_hardware(BenchConfig(control_v=control_v), lambda: cart.now_ns, cart.generator)

    cart = FakeBox(tmp_path, Calibration.load(tmp_path / "bench.flimcal"), hardware=hardware)
    cart.generator.play(tmp_path / "background.csv")
    assert cart.host.ask(CaptureBackground()).error is None
    cart.generator.play(tmp_path / "scan.csv")
    cart.run(300)
    assert cart.host.ask(StartScan(context="cavity")).error is None
    cart.run_until(lambda: len(cart.points) > 40 and cart.generator.played % 160 == 0)
    points = cart.points[-40:]
    assert {(each.status, each.simulated, each.control_v) for each in points} == {
        ("ok", True, tuple(control_v))
    }
    assert np.sqrt(np.mean(([each.lifetimes_ns for each in points] - truth[:, :3]) ** 2)) < 0.1
    assert {each.label for each, row in zip(points, truth, strict=True) if row[3]} == {"cancer"}
    cart.host.ask(Stop())
    cart.run(500)
    assert (cart.status.fault, cart.host.all(Welcome)[0].real_laser) == (None, False)


@pytest.mark.parametrize("optics", ["kept", "removed"])
def test_bench_mode_opens_no_laser_gate_or_dac(tmp_path, monkeypatch, optics):
    text = (Path(__file__).parents[3] / "firmware/deploy/flimcart.toml").read_text()
    if optics == "removed":
        text = text.partition("\n[gain]")[0]
    (tmp_path / "box.toml").write_text(re.sub(r"(?m)^# (\[bench|control_v)", r"\1", text))
    config = load_config(tmp_path / "box.toml")
    opened = []
    monkeypatch.setattr(
        type(config.drivers["digitizer"]),
        "open",
        lambda choice, _: opened.append(choice.table) or Generator(None),
    )
    hardware = open_hardware(config, SimpleNamespace(callback=lambda _: None))
    assert set(opened) <= {"digitizer", "camera"}
    assert hardware.digitizer.simulated and not hardware.real_laser


def test_a_box_with_no_calibration_gives_samples_at_the_voltages_asked(tmp_path):
    cart = FakeBox(tmp_path, files=())
    cart.shots.on_tissue = True
    peaks = []
    for volts in (2.0, 4.0):
        cart.host.heard = []
        assert cart.host.ask(Sample(target="standard", control_v=(volts, 0, 0), points=5)).error is None
        raw = cart.host.all(Waveforms)
        assert [(each.scan, each.index, each.control_v) for each in raw] == [
            (0, n, (volts, 0, 0)) for n in range(5)
        ]
        assert (cart.lit, cart.status.control_v) == (False, (0, 0, 0))
        peaks.append(np.ptp(raw[0].shots[0]))
    assert peaks[1] > 4 * peaks[0]
    assert cart.status.counters.shots == 40 + cart.status.counters.shots_unused


@pytest.mark.parametrize(
    ("control_v", "points"), [((1, 1), 5), ((1, 1, np.nan), 5), ((1, 1, 11), 5), ((1, 1, 1), 241)]
)
def test_a_bad_sample_fires_nothing(cart, control_v, points):
    assert cart.host.ask(Sample(target="air", control_v=control_v, points=points)).error == "bad_command"
    assert not cart.light


def test_a_sample_obeys_the_same_safety_rules(cart):
    cart.host.post(Sample(target="air", control_v=(1, 1, 1), points=240))
    cart.run_until(lambda: cart.lit)
    cart.host.alive = False
    assert cart.run_until(lambda: not cart.lit) <= 600
    assert cart.status.fault.cause == "host_lost"


def test_real_lasers_need_a_typed_yes_and_a_known_dye_though_the_stream_is_simulated(cart, monkeypatch):
    (welcome,) = cart.host.all(Welcome)
    assert welcome.status.simulated and welcome.real_laser
    host = SimpleNamespace(info=welcome, recording=None)
    for answer in ("", "\n", "y\n", "no\n"):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        with pytest.raises(InputError):
            prompts.confirm_laser(host)
    monkeypatch.setattr("sys.stdin", io.StringIO("Yes\n"))
    prompts.confirm_laser(host)
    with pytest.raises(InputError, match="--dye-ns"):
        prompts.dye_lifetimes(host, None)
