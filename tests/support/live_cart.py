"""Helpers for tests that run the emulator, the firmware and a host as real processes."""

import json
import time

import pytest

import flimcart
from flimcart_firmware.configuration.config import AcquisitionConfig
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from support.stalls import MACHINE

# Quick controllers and no video. The tests of `flimcart emulate` and the demo keep the real timings.
QUICK = Scenario(camera=False, controller_speed=25, acquisition=AcquisitionConfig(background_shots=120))
REAL_TIME = pytest.mark.flaky(reruns=2, condition=MACHINE)  # only after a measured stall

_cases = {}


def connect_ready(emulator, url=None, **options):
    """A cart with no fault and a background. It keeps to one case for each emulator, which saves time."""
    cart = flimcart.connect(url or emulator.url, case=_cases.get(emulator.url), timeout_s=20, **options)
    try:
        cart.reset_fault()
        if cart.status.background is None:
            cart.capture_background()
    except BaseException:
        cart.close()
        raise
    _cases[emulator.url] = cart.status.case
    return cart


def wait_for(condition, limit_s=20):
    deadline = time.monotonic() + limit_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


class Events:
    """The emulator's --events file."""

    def __init__(self, path):
        self.path = path

    def all(self):
        return [
            json.loads(line) for line in self.path.read_text().splitlines(keepends=True) if line[-1] == "\n"
        ]

    def faults(self):
        return [event for event in self.all() if "kind" in event]

    @property
    def firmware_pid(self):
        return [event["pid"] for event in self.all() if event["event"] == "firmware_started"][-1]

    def dark_at_s(self):
        """When both lasers were last out, or None while one is lit."""
        last = {event["laser"]: event for event in self.all() if "laser" in event}.values()
        dark = {event["event"] for event in last} == {"emission_off"}
        return max(event["monotonic_s"] for event in last) if dark else None

    def dark_after_ms(self, since_s):
        return 1000 * (wait_for(self.dark_at_s) - since_s)
