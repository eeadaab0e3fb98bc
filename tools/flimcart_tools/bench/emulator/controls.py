"""What a test or the demo can do to a running emulator, and ask of it. `Emulator.call` reaches these."""

import time
from typing import Any

from flimcart_tools.bench.emulator.cart import EmulatedCart
from flimcart_tools.bench.emulator.operation.scenario import Fault


class Controls:
    def __init__(self, cart: EmulatedCart) -> None:
        self._cart = cart

    def faults(self, faults: list[dict[str, Any]]) -> None:
        """Put these faults in place of the scenario's. Their times count from the next scan."""
        self._cart.faults.replace([Fault.model_validate(each) for each in faults], time.monotonic_ns())

    def interlock(self, closed: bool) -> None:
        self._cart.set_switch("interlock_closed", closed)

    def miss_triggers(self, fraction: float) -> None:
        self._cart.shots.miss_fraction = fraction

    def place_probe(self, on_tissue: bool) -> None:
        """Hold the probe on tissue or in the air, until the next command that the operator overhears."""
        self._cart.shots.on_tissue = on_tissue

    def laser_trouble(self, laser: str, error: int, silent: bool) -> None:
        controller = self._cart.controllers[laser]
        controller.error = error
        controller.silent = silent
        controller.trouble_shown_s = None

    def cable(self, plugged: bool) -> None:
        self._cart.cable.plug(plugged)

    def corrupt(self, bit_flips_per_byte: float) -> None:
        self._cart.cable.bit_flips_per_byte = bit_flips_per_byte

    def video(self, connected: bool) -> None:
        if self._cart.camera:
            self._cart.camera.set("connected", connected)

    def state(self) -> dict[str, Any]:
        cart = self._cart
        return {
            "firmware_pid": cart.firmware.pid,
            "shots_fired": cart.shots.fired,
            "shots_fired_in_all": cart.shots.fired_in_all,
            "lamp": cart.gate.lamp,
            "controllers": {
                laser: {"on": each.head_on, "rushed": each.rushed, "trouble_shown_s": each.trouble_shown_s}
                for laser, each in cart.controllers.items()
            },
        }

    def truth(self, device_ns: list[int]) -> dict[str, Any]:
        """For points with these stamps: the true time, place and tissue. Slow, so ask after the scan."""
        scene = self._cart.scene
        times_ns = [self._cart.clock.monotonic_ns(stamp) for stamp in device_ns]
        xy = [scene.probe_xy(time_ns).tolist() for time_ns in times_ns]
        return {
            "monotonic_ns": times_ns,
            "xy": xy,
            "clip_s": [self._clip_s(time_ns) for time_ns in times_ns],
            "is_cancer": [
                bool(scene.cavity_at(at_ns).is_cancer(place))
                for at_ns, place in zip(times_ns, xy, strict=True)
            ],
            "scan_s": [scene.scan_s(time_ns) for time_ns in times_ns],
        }

    def truth_in_frame(self, xy: list[list[float]], moment_ns: int) -> dict[str, Any]:
        """The pixels of this tissue in the frame of that moment."""
        return {
            "xy_px": self._cart.scene.pixels_of(xy, moment_ns).tolist(),
            "clip_s": self._clip_s(moment_ns),
        }

    def source_zoom(self) -> float:
        """The camera's pixels in one of the footage's own."""
        scene = self._cart.scene
        return scene.size[1] / scene.source_size[1]

    def _clip_s(self, time_ns: int) -> float:
        """How far into its clip the footage then was; 0 for a generated cavity."""
        scene = self._cart.scene
        if scene.footage is None:
            return 0
        return scene.footage.clip_index(scene.frame_index(time_ns)) / scene.footage.fps
