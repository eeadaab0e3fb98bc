"""The real drivers, over pseudo-terminals, against the emulated controllers."""

import re
import select
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from flimcart_firmware import conformance
from flimcart_firmware.drivers import DriverError, serial_line
from flimcart_firmware.drivers.cobolt import Cobolt06Mld
from flimcart_firmware.drivers.teem import TeemMlc
from flimcart_firmware.lasers.laser_poll import LaserPoll
from flimcart_tools.emulator.devices.controllers import CoboltController, TeemController
from support.live_cart import wait_for

PAIRS = [(TeemMlc, TeemController), (Cobolt06Mld, CoboltController)]


@contextmanager
def connected(driver, controller_kind, speed=50, **options):
    controller, stop = controller_kind(speed), threading.Event()

    def serve():
        while not stop.is_set():
            if select.select([controller], [], [], 0.01)[0]:
                controller.serve()

    thread = threading.Thread(target=serve)
    thread.start()
    options = options if speed == 1 else {"command_gap_s": controller.gap_s, **options}
    try:
        with closing(driver(driver.Config(port=controller.path, **options), time.monotonic_ns)) as laser:
            yield laser, controller
    finally:
        stop.set()
        thread.join()
        controller.close()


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
        (PAIRS[0], {"error": 0x10}, "00 10 00"),
        (PAIRS[1], {"interlock_closed": False}, "interlock error"),
        (PAIRS[1], {"error": 1}, "temperature error"),
    ],
)
def test_a_controllers_fault_is_named(pair, trouble, words):
    with connected(*pair) as (laser, emulated):
        vars(emulated).update(trouble)
        with pytest.raises(DriverError, match=words):
            laser.is_on()


def test_the_aiming_power_is_set_before_the_laser_comes_on_and_then_watched():
    with connected(*PAIRS[1], power_mw=0.5) as (laser, emulated):
        laser.switch(True)
        assert emulated.power_w == 0.0005
        emulated.power_w = 0.02
        time.sleep(0.05)
        with pytest.raises(DriverError, match=r"20\.00 mW"):
            laser.is_on()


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

    laser, now_ns = Laser(), [0]
    poll = LaserPoll("UV laser", laser, lambda: now_ns[0])
    poll.want(True)
    poll.exchange()
    laser.during_poll = lambda: (poll.want(False), poll.want(True))
    poll.exchange()
    assert (poll.state, poll.error) == ("changing", None)
    now_ns[0] = 9_000_000_000
    assert poll.error == "UV laser: its driver has hung"


def test_lasers_off_reaches_each_laser_though_other_parts_are_missing(tmp_path):
    example = (Path(__file__).parents[2] / "firmware/deploy/flimcart.toml").read_text()
    example = example.replace("/dev/gpiochip0", f"{tmp_path}/chip").replace("/sys/bus", f"{tmp_path}/bus")
    with connected(*PAIRS[0]) as (uv, teem), connected(*PAIRS[1]) as (aiming, cobolt):
        for laser, controller, name in ((uv, teem, "RS232"), (aiming, cobolt, "COBOLT")):
            laser.switch(True)
            laser.close()
            example = re.sub(f'port = ".*{name}.*"', f'port = "{controller.path}"', example)
        wait_for(lambda: teem.head_on and cobolt.head_on)
        (config := tmp_path / "box.toml").write_text(example + "misspelt = 1\n")
        command = [Path(sys.executable).with_name("flimcartd"), "--config", config, "--lasers-off"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert not teem.head_on and not cobolt.head_on
    assert re.fullmatch(
        r"flimcartd: \[gate\] could not be opened: .*; \[gain\] could not be opened: .*\n", result.stderr
    )
