"""The IIO driver on a folder laid out like sysfs, and the GPIO driver through gpiod with its C part faked."""

import os
import re
import time
from contextlib import closing
from pathlib import Path

import gpiod
import pytest

from flimcart_firmware import conformance
from flimcart_firmware.drivers import DriverError
from flimcart_firmware.drivers.gpio_gate import GpioGate, GpioGateConfig
from flimcart_firmware.drivers.iio_dac import IioDac, IioDacConfig
from support.box.fake_devices import Chip, make_iio_dac

LINES = {"keep_alive": 0, "uv_enable": 1, "aiming_enable": 2, "interlock": "DOOR"}


@pytest.fixture
def sysfs(tmp_path):
    return make_iio_dac(tmp_path)


def open_dac(sysfs, outputs=(2, 0, 1), **keys):
    return closing(
        IioDac(
            IioDacConfig(device=str(sysfs), outputs=list(outputs), amplification=2, **keys), time.monotonic_ns
        )
    )


def raw(sysfs):
    return [int((sysfs / f"out_voltage{number}_raw").read_text().split()[0]) for number in range(4)]


def test_the_dac_conforms_scales_limits_and_ends_at_zero(sysfs):
    with open_dac(sysfs, max_control_v=4.6) as dac:
        assert raw(sysfs) == [0, 0, 0, 777]
        assert (sysfs / "out_voltage2_powerdown").read_text() == "0"
        conformance.check_gain(dac)
        assert dac.set([2.5, 9.0, -1.0]) == pytest.approx((2.5, 4.6, 0), abs=1e-4)
        assert raw(sysfs) == [60293, 0, 32768, 777]
    assert raw(sysfs) == [0, 0, 0, 777]


def test_by_default_the_dac_leaves_the_limit_to_the_box(sysfs):
    with open_dac(sysfs) as dac:
        assert dac.set([4.9, 0, 0])[0] == pytest.approx(4.9, abs=1e-4)


def test_an_output_that_the_dac_lacks_is_named_and_leaves_no_other_open(sysfs):
    with pytest.raises(DriverError, match="no output 7"):
        open_dac(sysfs, [0, 7])
    assert not [each for each in Path("/proc/self/fd").iterdir() if each.resolve().parent == sysfs]


@pytest.fixture
def chip(monkeypatch):
    chip = Chip()
    monkeypatch.setattr(gpiod._ext, "Chip", lambda path: chip)
    return chip


@pytest.fixture
def fake_time(monkeypatch):
    now_ns = [1]
    monkeypatch.setattr(time, "monotonic_ns", lambda: now_ns[0])
    monkeypatch.setattr(time, "monotonic", lambda: now_ns[0] / 1e9)
    monkeypatch.setattr(
        time, "sleep", lambda seconds: now_ns.__setitem__(0, now_ns[0] + round(seconds * 1e9))
    )


def open_gate(**lines):
    return closing(GpioGate(GpioGateConfig(chip="/dev/gpiochip0", **LINES | lines), time.monotonic_ns))


def test_the_gate_conforms_and_closes_with_its_lines_low(chip, fake_time):
    with open_gate(lamp=5) as gate:
        conformance.check_gate(gate, chip.lit)
        gate.enable(uv=True, aiming=False, lamp=True)
        assert [chip.levels[line] for line in (1, 2, 5)] == [True, False, True]
    assert chip.released
    assert not any(chip.levels[line] for line in (1, 2, 5))


def test_a_circuit_that_only_follows_its_enables_fails_conformance(chip, fake_time):
    with open_gate() as gate, pytest.raises(conformance.NonConformant, match="after the last toggle"):
        conformance.check_gate(gate, lambda: (chip.levels[1], chip.levels[2]))


@pytest.mark.parametrize("level", [False, True])
def test_a_circuit_that_one_level_of_keep_alive_holds_open_fails_conformance(chip, fake_time, level):
    def lit():
        return (chip.levels[1], chip.levels[2]) if chip.levels[0] == level else chip.lit()

    with open_gate() as gate, pytest.raises(conformance.NonConformant):
        conformance.check_gate(gate, lit)


def test_the_switches_are_read_and_an_absent_footswitch_counts_as_down(chip):
    with open_gate() as gate:
        assert gate.switches() == (True, True)
    with open_gate(footswitch=4) as gate:
        chip.levels[3] = False
        assert gate.switches() == (False, False)


def test_a_line_with_two_jobs_is_refused_though_one_gives_its_name_and_one_its_offset(chip):
    with pytest.raises(DriverError, match="offset 3 repeats"):
        open_gate(lamp=3)


@pytest.mark.parametrize(("write_s", "settle_s"), [(0, 0.015), (0.001, 0.0014), (0.003, 0)])
def test_a_dac_that_does_not_fit_between_two_shots_fails_conformance(sysfs, monkeypatch, write_s, settle_s):
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda *arguments: time.sleep(write_s / 3) or write(*arguments))
    with open_dac(sysfs) as dac, pytest.raises(conformance.NonConformant, match="must fit in 2 ms"):
        dac.settle_s = settle_s
        conformance.check_gain(dac)


def test_no_later_udev_rule_can_take_the_gpio_chips_away():
    rules = (Path(__file__).parents[3] / "firmware/deploy/bundle/70-flimcart-box.rules").read_text()
    assert re.search(r'(?m)^SUBSYSTEM=="gpio".*GROUP:="flimcart", MODE:="0660"$', rules)
