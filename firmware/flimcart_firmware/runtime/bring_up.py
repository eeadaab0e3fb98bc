"""`flimcartd --bring-up`: the conformance checks on the box's real devices, one at a time."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from flimcart_firmware import conformance
from flimcart_firmware.configuration.config import Config
from flimcart_firmware.conformance import NonConformant
from flimcart_firmware.drivers import Camera, Digitizer, GainDac, Gate, Laser, Now
from flimcart_kernel import InputError

# The lasers come first, so that they are known to be off before the gate is opened.
DEVICES = ("uv_laser", "aiming_laser", "gate", "gain", "digitizer", "camera")
_MAX_LATENCY_S = 0.002
_MOST_CONTROL_V = 2.0
_METERED_SHARE = 0.05  # of the most, for each channel: harmless even if `amplification` is ten times out


def ask_at_the_terminal(question: str) -> str:
    print(f"  {question} ", end="", flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise InputError("nobody answered: run this in a terminal")
    return answer.strip().lower()


class BringUp:
    """A laser is turned on only if it was named, and the operator has typed yes."""

    def __init__(self, config: Config, ask: Callable[[str], str] = ask_at_the_terminal) -> None:
        self._drivers = config.drivers
        self._most_control_v = min(_MOST_CONTROL_V, config.box.limits.max_control_v)
        self._ask = ask
        self._now: Now = time.monotonic_ns

    def run(self, named: Sequence[str]) -> bool:
        """Checks those devices, or all. One that fails keeps no other from being tried."""
        absent = [name for name in named if name not in DEVICES or name not in self._drivers]
        if absent:
            present = ", ".join(name for name in DEVICES if name in self._drivers)
            raise InputError(f"the config has no device {absent[0]}: choose from {present}")
        passed = True
        with ExitStack() as stack:
            if "clock" in self._drivers:
                self._now = stack.enter_context(self._open("clock")).now_ns
            wanted = named or self._drivers
            for name in DEVICES:
                if name in wanted and not self._report(name, named=name in named):
                    passed = False
        return passed

    def _open(self, name: str) -> closing[Any]:
        return closing(self._drivers[name].open(self._now))

    def _report(self, name: str, *, named: bool) -> bool:
        """Check one device, and print what was found. Returns whether it passed."""
        checks: dict[str, Callable[[Any], str]] = {
            "uv_laser": partial(self._laser, may_light=named),
            "aiming_laser": partial(self._laser, may_light=named),
            "gate": self._gate,
            "gain": self._gain,
            "digitizer": self._digitizer,
            "camera": self._camera,
        }
        print(f"[{name}]", flush=True)
        try:
            with self._open(name) as driver:
                found = checks[name](driver)
        except (NonConformant, InputError, OSError) as error:
            print(f"  FAIL: {error}", flush=True)
            return False
        except Exception as error:  # an integrator's own code
            print(f"  FAIL: its driver crashed ({error!r})", flush=True)
            return False
        print(f"  pass: {found}", flush=True)
        return True

    def _require_yes(self, question: str, otherwise: str) -> None:
        if self._ask(f"{question} Type yes:") != "yes":
            raise NonConformant(otherwise)

    def _laser(self, laser: Laser, *, may_light: bool) -> str:
        conformance.check_laser_off(laser)
        question = "Turn it on behind the shut gate? With the beam blocked and everyone protected, type yes:"
        if not may_light or self._ask(question) != "yes":
            laser.power_down()
            return "it answers, has no fault, and is off. It was not turned on"
        if "gate" not in self._drivers:
            raise NonConformant("the config has no gate, so it was not turned on")
        with self._open("gate") as gate:  # which holds its lines low
            if any(gate.outputs() or ()):
                raise NonConformant("the gate is open with its lines low, so it was not turned on")
            conformance.check_laser(laser)
        return "it came on, and went off"

    def _gate(self, gate: Gate) -> str:
        def outputs() -> tuple[bool, bool]:
            levels = gate.outputs()
            if levels is None:
                raise NonConformant("its outputs cannot be read: wire and set uv_sense and aiming_sense")
            return levels

        outputs()
        self._require_yes("This opens the gate. Are both lasers' keys out?", "not confirmed, so not opened")
        conformance.check_gate(gate, outputs)
        self._ask("Open the interlock, then press Enter:")
        conformance.check_open_interlock(gate, outputs)
        self._ask("Close it, then press Enter:")
        return "the enables, the one-shot, the latch and the interlock all act"

    def _gain(self, dac: GainDac) -> str:
        """The meter comes first, since a wrong scale could overdrive the detectors."""
        step_v = _METERED_SHARE * self._most_control_v
        volts = dac.set([step_v * (channel + 1) for channel in range(dac.channels)])
        listed = ", ".join(f"{each:.2f}" for each in volts)
        self._require_yes(
            f"Does a meter read {listed} V at the detectors, in channel order?",
            "the voltages are wrong: check `outputs` and `amplification`",
        )
        conformance.check_gain(dac, self._most_control_v)
        return "its voltages are right, and change between two shots"

    def _digitizer(self, digitizer: Digitizer) -> str:
        def set_triggers(on: bool) -> None:
            if on:
                self._ask(f"Start pulses of {digitizer.shot_rate_hz:g} Hz on its trigger, then press Enter:")
                digitizer.restart()  # so that it holds no shot from before the answer

        self._ask("Stop any pulses on its trigger, then press Enter:")
        digitizer.restart()
        latency_s = conformance.check_digitizer(digitizer, self._now, set_triggers)
        found = f"a shot arrives {1000 * latency_s:.1f} ms after its stamp"
        if latency_s > _MAX_LATENCY_S:
            raise NonConformant(f"{found}: it may hold each one back until the next")
        return f"{digitizer.sampling.sample_ns:g} ns a sample, and {found}"

    def _camera(self, camera: Camera) -> str:
        conformance.check_camera(camera, self._now)
        height, width = camera.read().bgr.shape[:2]
        return f"frames of {width}×{height} arrive"
