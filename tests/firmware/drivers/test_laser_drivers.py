"""The real drivers, over pseudo-terminals, against the emulated controllers."""

import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from flimcart_firmware import conformance
from flimcart_firmware.drivers import DriverError, serial_line
from flimcart_firmware.drivers.cobolt import Cobolt06Mld
from flimcart_firmware.drivers.teem import TeemMlc
from flimcart_firmware.lasers.laser_poll import LaserPoll
from flimcart_tools.bench.emulator.devices import controllers
from flimcart_tools.bench.emulator.devices.controllers import CoboltController, CoboltUnit, TeemController
from support.box.fake_devices import served
from support.live_cart import wait_for


def cobolt(**unit):
    return Cobolt06Mld, lambda speed: CoboltController(speed, CoboltUnit(**unit))


PAIRS = [(TeemMlc, TeemController), cobolt(), cobolt(commands="scpi")]
BOTH_COBOLTS = pytest.mark.parametrize("commands", ["short", "scpi"])


@contextmanager
def connected(driver, controller_kind, speed=50, **options):
    with served(controller_kind(speed)) as controller:
        config = driver.Config(**controller.driver_settings | options)
        with closing(driver(config, time.monotonic_ns)) as laser:
            yield laser, controller


@pytest.mark.parametrize(("driver", "controller"), PAIRS)
def test_the_driver_conforms_and_never_rushes_its_controller(driver, controller):
    """`flimcart emulate` and its tests run the same pair at the real speed."""
    with connected(driver, controller) as (laser, emulated):
        conformance.check_laser(laser, warm_up_s=5)
        assert emulated.rushed == 0


def test_a_driver_that_rushes_gets_no_answer(monkeypatch):
    monkeypatch.setattr(serial_line, "_ANSWER_TIMEOUT_S", 0.3)
    with connected(TeemMlc, TeemController, speed=1, command_gap_s=0.01) as (laser, emulated):
        laser.switch(False)
        with pytest.raises(DriverError, match="gave no answer to GSER"):
            laser.is_on()
        assert emulated.rushed == 1


@pytest.mark.parametrize(
    ("pair", "trouble", "words"),
    [
        (PAIRS[0], {"interlock_closed": False}, "interlock is open"),
        (PAIRS[0], {"error": 13}, r"cooler is an open circuit \(E13\)"),
        (PAIRS[1], {"interlock_closed": False}, "interlock error"),
        (PAIRS[1], {"error": 1}, "temperature error"),
    ],
)
def test_a_controllers_fault_is_named(pair, trouble, words):
    with connected(*pair) as (laser, emulated):
        vars(emulated).update(trouble)
        with pytest.raises(DriverError, match=words):
            laser.is_on()


@pytest.mark.parametrize("commands", ["short", "scpi", "scpi with the older query"])
def test_the_aiming_power_is_set_before_the_laser_comes_on_and_then_watched(commands, monkeypatch):
    if "older" in commands:
        monkeypatch.delitem(controllers._SCPI, "laser:power?")
        monkeypatch.setattr(controllers, "_SHORT_ONLY", set(controllers._SHORT_ONLY) - {"pa?"})
    with connected(*cobolt(commands=commands.split()[0]), power_mw=0.5) as (laser, emulated):
        laser.switch(True)
        assert emulated.modulation_mw == 0.5
        emulated.modulation_mw = 20
        time.sleep(0.05)
        with pytest.raises(DriverError, match=r"20\.00 mW"):
            laser.is_on()


@BOTH_COBOLTS
def test_the_aiming_laser_is_never_on_without_heeding_the_gate(commands):
    with connected(*cobolt(commands=commands)) as (laser, emulated):
        laser.switch(True)
        wait_for(laser.is_on)
        assert emulated.heeds_gate and emulated.power_mw == 1


@BOTH_COBOLTS
@pytest.mark.parametrize("lost", ["modulating", "digital"])
def test_an_aiming_laser_that_leaves_digital_modulation_is_turned_off(commands, lost):
    with connected(*cobolt(commands=commands)) as (laser, emulated):
        laser.switch(True)
        wait_for(laser.is_on)
        vars(emulated).update({lost: False, "constant_mw": 1})
        with pytest.raises(DriverError, match="not in digital modulation"):
            laser.is_on()
        assert not emulated.head_on


@BOTH_COBOLTS
def test_the_key_is_asked_for_once_and_not_between_scans(commands):
    with connected(*cobolt(commands=commands, key_switch=True, key_delay_s=0.4)) as (laser, emulated):
        laser.switch(True)
        assert not laser.is_on() and "turn the key" in laser.notice
        for _ in range(3):
            wait_for(laser.is_on)
            assert emulated.head_on and laser.notice is None
            laser.switch(False)
            assert not emulated.head_on and not laser.is_on()
            laser.switch(True)
        assert emulated.key_turns == 1


def test_an_aiming_laser_that_will_not_rest_is_turned_off():
    with connected(*cobolt()) as (laser, emulated):
        laser.switch(True)
        wait_for(laser.is_on)
        laser.switch(False)
        emulated.modulation_mw = 1
        assert laser.is_on()
        assert not emulated.head_on and not laser.is_on()


@pytest.mark.parametrize("warm_up_s", [0, 0.3], ids=["ready before the delay ends", "ready after it"])
def test_the_uv_laser_is_on_only_once_it_gives_light(warm_up_s):
    with connected(*PAIRS[0]) as (laser, emulated):
        emulated.warm_up_s = warm_up_s
        laser.switch(True)
        while not laser.is_on():
            pass
        assert emulated.head_on


def test_each_of_the_teems_bits_is_a_warning_or_an_error():
    warnings = []
    with connected(*PAIRS[0], speed=200) as (laser, emulated):
        for emulated.error in range(1, 25):
            try:
                laser.is_on()
                assert laser.notice.endswith(f"(E{emulated.error})")
                warnings.append(emulated.error)
            except DriverError as error:
                assert str(error).endswith(f"(E{emulated.error})") and laser.notice is None
    assert warnings == [2, 9, 10, 12, 19, 20, 21, 22, 23]


def test_the_teem_driver_can_send_an_underscore_for_the_space():
    with connected(*PAIRS[0], separator="_") as (laser, _):
        conformance.check_laser(laser, warm_up_s=5)


def test_a_laser_that_ignores_off_fails_conformance():
    class Deaf(TeemController):
        def _switch(self, on):
            super()._switch(on or self.head_on)

    with connected(TeemMlc, Deaf) as (laser, _), pytest.raises(conformance.NonConformant, match="stays on"):
        conformance.check_laser(laser, warm_up_s=5)


def test_a_poll_that_began_before_a_request_does_not_confirm_it():
    class Laser:
        during_poll = staticmethod(lambda: None)

        def switch(self, on):
            self.on = on

        def is_on(self):
            self.during_poll()
            return self.on

    laser = Laser()
    now_ns = [0]
    poll = LaserPoll("UV laser", laser, lambda: now_ns[0])
    poll.want(True)
    poll.exchange()
    laser.during_poll = lambda: (poll.want(False), poll.want(True))
    poll.exchange()
    assert (poll.state, poll.error) == ("changing", None)
    now_ns[0] = 9_000_000_000
    assert poll.error == "UV laser: its driver has hung"


def test_lasers_off_reaches_each_laser_though_other_parts_are_missing(tmp_path):
    example = (Path(__file__).parents[3] / "firmware/deploy/flimcart.toml").read_text()
    example = example.replace("/dev/gpiochip0", f"{tmp_path}/chip").replace("/sys/bus", f"{tmp_path}/bus")
    with connected(*PAIRS[0]) as (uv, teem), connected(*PAIRS[1]) as (aiming, mld):
        for laser, controller, name in ((uv, teem, "RS232"), (aiming, mld, "COBOLT")):
            laser.switch(True)
            laser.close()
            example = re.sub(f'port = ".*{name}.*"', f'port = "{controller.path}"', example)
        wait_for(lambda: teem.head_on and mld.head_on)
        config = tmp_path / "box.toml"
        config.write_text(example + "misspelt = 1\n")
        command = [Path(sys.executable).with_name("flimcartd"), "--config", config, "--lasers-off"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert not teem.head_on and not mld.head_on
    assert re.fullmatch(
        r"flimcartd: \[gate\] could not be opened: .*; \[gain\] could not be opened: .*\n", result.stderr
    )
