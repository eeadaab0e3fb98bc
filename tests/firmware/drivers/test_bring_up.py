"""`flimcartd --bring-up` on the reference box's config, with each real driver over its faked device."""

import sys
import time
from contextlib import closing
from pathlib import Path

import gpiod
import pytest

from flimcart_firmware.__main__ import main
from flimcart_firmware.configuration.config import load_config
from flimcart_firmware.drivers.gpio_gate import GpioGate
from flimcart_firmware.drivers.iio_dac import IioDac
from flimcart_firmware.runtime.bring_up import BringUp
from flimcart_kernel import InputError
from flimcart_tools.bench.emulator.devices.controllers import CoboltController, TeemController
from flimcart_tools.bench.emulator.operation.scenario import CoboltUnit
from support.box.fake_devices import Chip, RealTimeGenerator, make_iio_dac, served
from support.box.spectrum_card import Card

REFERENCE = Path(__file__).parents[3] / "firmware/deploy/reference-box.toml"


class Bench:
    """Its operator does what is asked, and agrees to all but `refusing`."""

    def __init__(self, folder, uv, aiming):
        self.uv = uv
        self.aiming = aiming
        self.chip = Chip()
        self.card = Card(RealTimeGenerator())
        self.asked = []
        self.refusing = "Turn it on"
        self.path = folder / "box.toml"
        text = (
            REFERENCE.read_text()
            .split("[gate]")[0]
            .replace("/sys/bus/iio/devices/iio:device0", str(make_iio_dac(folder)))
        )
        lines = (
            "keep_alive = 0\nuv_enable = 1\naiming_enable = 2\ninterlock = 3\nuv_sense = 6\naiming_sense = 7"
        )
        text += f'[gate]\ndriver = "gpiod"\nchip = "/dev/gpiochip0"\n{lines}\n'
        for table, driver, controller in (
            ("uv_laser", "teem-mlc", uv),
            ("aiming_laser", "cobolt-06-mld", aiming),
        ):
            keys = "\n".join(f"{key} = {value!r}" for key, value in controller.driver_settings.items())
            text += f'[{table}]\ndriver = "{driver}"\n{keys}\n'
        self.path.write_text(text)

    def ask(self, question):
        self.asked.append(question)
        if "interlock" in question or "Close it" in question:
            self.chip.set_interlock("Close" in question)
        if "pulses" in question:
            self.card.world.set_triggers("Start" in question)
        return "no" if self.refusing in question else "yes"

    def run(self, *named):
        return BringUp(load_config(self.path), self.ask).run(named)


@pytest.fixture
def bench(tmp_path, monkeypatch):
    with served(TeemController(50)) as uv, served(CoboltController(50, CoboltUnit())) as aiming:
        bench = Bench(tmp_path, uv, aiming)
        monkeypatch.setattr(gpiod._ext, "Chip", lambda path: bench.chip)
        yield bench


@pytest.fixture
def fake_time(monkeypatch):
    now_ns = [time.monotonic_ns()]
    monkeypatch.setattr(time, "monotonic_ns", lambda: now_ns[0])
    monkeypatch.setattr(time, "monotonic", lambda: now_ns[0] / 1e9)
    monkeypatch.setattr(time, "sleep", lambda seconds: now_ns.append(now_ns.pop() + round(seconds * 1e9)))


def test_the_reference_config_passes_the_check_without_the_cards_driver(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["flimcartd", "--config", str(REFERENCE), "--check"])
    monkeypatch.setattr("flimcart_firmware.__main__.set_priority", lambda priority: None)
    main()
    assert "every key is valid" in capsys.readouterr().out


def test_a_device_that_fails_is_named_and_the_rest_are_still_tried_with_no_laser_lit(bench, capsys):
    bench.refusing = "keys out"
    assert not bench.run()
    said = capsys.readouterr().out
    assert "[gate]\n  FAIL: not confirmed" in said and said.count("pass:") == 4 and "0.8 ns a sample" in said
    assert not any("Turn it on" in question for question in bench.asked)
    assert not (bench.uv.head_on or bench.aiming.head_on or any(bench.chip.levels[line] for line in (1, 2)))


def test_a_named_laser_is_turned_on_only_after_a_yes(bench, capsys):
    assert bench.run("aiming_laser") and "was not turned on" in capsys.readouterr().out
    bench.refusing = "nothing"
    assert bench.run("aiming_laser") and "it came on" in capsys.readouterr().out
    assert not bench.aiming.head_on


def test_no_laser_is_turned_on_behind_a_gate_that_is_stuck_open(bench, capsys, monkeypatch):
    monkeypatch.setattr(GpioGate, "outputs", lambda gate: (False, True))
    monkeypatch.setattr("flimcart_firmware.conformance.check_laser", lambda laser: pytest.fail("it was lit"))
    bench.refusing = "nothing"
    assert not bench.run("aiming_laser") and "the gate is open" in capsys.readouterr().out


def test_the_detectors_get_little_until_the_meter_agrees_and_never_more_than_their_limit(bench, monkeypatch):
    asked_v = []
    real_set = IioDac.set

    def noted(dac, control_v):
        asked_v.extend(control_v)
        return real_set(dac, control_v)

    monkeypatch.setattr(IioDac, "set", noted)
    bench.refusing = "meter"
    assert not bench.run("gain") and 0 < max(asked_v) <= 0.4
    bench.path.write_text(bench.path.read_text() + "[limits]\nmax_control_v = 1.2\n")
    bench.refusing = "nothing"
    assert bench.run("gain") and 0.4 < max(asked_v) <= 1.2


def test_the_gain_of_a_running_service_is_left_alone(bench, capsys):
    with closing(load_config(bench.path).drivers["gain"].open(time.monotonic_ns)) as dac:
        dac.set([2.0, 2.0, 2.0])
        before = {path: path.read_text() for path in bench.path.parent.rglob("out_voltage*_raw")}
        assert not bench.run("gain") and "stop the service" in capsys.readouterr().out
        assert before and before == {path: path.read_text() for path in before}


def test_a_driver_that_crashes_keeps_no_other_from_being_tried(bench, capsys, monkeypatch):
    monkeypatch.setattr(GpioGate, "outputs", lambda gate: 1 / 0)
    assert not bench.run("gate", "gain")
    said = capsys.readouterr().out
    assert "FAIL: its driver crashed (ZeroDivisionError" in said and "[gain]\n  pass" in said


def test_the_gate_is_tried_through_its_own_outputs(bench, capsys, fake_time):
    assert bench.run("gate")
    bench.chip.circuit.set_interlock = lambda *_: None
    assert not bench.run("gate") and "light passes with the interlock open" in capsys.readouterr().out
    bench.path.write_text(bench.path.read_text().replace("uv_sense", "#").replace("aiming_sense", "#"))
    assert not bench.run("gate") and "set uv_sense" in capsys.readouterr().out


def test_a_card_that_holds_each_shot_back_fails(bench, capsys):
    bench.card.held_back_bytes = 64
    assert not bench.run("digitizer") and "hold each one back" in capsys.readouterr().out


def test_a_device_that_the_config_lacks_is_refused(bench):
    with pytest.raises(InputError, match="no device camera: choose from uv_laser, aiming_laser, gate"):
        bench.run("camera")
