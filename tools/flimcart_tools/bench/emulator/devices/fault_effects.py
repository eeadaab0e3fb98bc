"""What each of a scenario's faults does to the emulated hardware."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from flimcart_tools.bench.emulator.devices.cable import Cable
from flimcart_tools.bench.emulator.devices.camera_process import CameraProcess
from flimcart_tools.bench.emulator.devices.controllers import CoboltController, Controller
from flimcart_tools.bench.emulator.devices.gate_circuit import GateCircuit
from flimcart_tools.bench.emulator.devices.laser_shots import LaserShots
from flimcart_tools.bench.emulator.operation.scenario import Fault, FaultKind
from flimcart_tools.simulation.pulses import Pickup

_GLARE = 300.0  # times the usual light: more than even the lowest gain can take


def _pickup(fault: Fault) -> Pickup:
    channel = fault.channel - 1 if "channel" in fault.model_fields_set else None
    return Pickup(fault.amplitude_v, fault.frequency_hz, channel)


@dataclass(frozen=True)
class FaultEffects:
    shots: LaserShots
    controllers: Mapping[str, Controller]
    gate: GateCircuit
    camera: CameraProcess | None
    cable: Cable
    set_switch: Callable[[str, bool], None]
    log: Callable[..., None]

    def impose(self, now_ns: int, kind: FaultKind, active: list[Fault]) -> None:
        """Set the hardware to suit the `active` faults of this kind. Of several, the worst holds."""
        on = bool(active)
        shots = self.shots
        self.log(now_ns, "fault_on" if on else "fault_off", kind=kind)
        match kind:
            case "missed_triggers":
                shots.miss_fraction = max((each.fraction for each in active), default=0)
            case "saturation":
                shots.brightness = [(0.0, _GLARE if on else 1.0)]
            case "dead_channel":
                shots.dead_channels = {each.channel - 1 for each in active}
            case "broken_fibre":
                shots.fibre_broken = on
                if self.camera:
                    self.camera.light_beam(now_ns, self.gate.lit("aiming", now_ns) and not on)
            case "detector_drift":
                shots.detection.drift({each.drift for each in active})
            case "pickup":
                shots.detection.pulses.pickup = [_pickup(each) for each in active]
            case "changed_probe":
                shots.detection.change_probe(shorter=on)
            case "slow_digitizer":
                shots.late_ns = round(1e9 * max((each.delay_s for each in active), default=0))
            case "open_interlock":
                self.set_switch("interlock_closed", not on)
            case "laser_error" | "silent_laser":
                for laser, controller in self.controllers.items():
                    troubled = any(each.laser == laser for each in active)
                    controller.trouble_shown_s = None
                    if kind == "laser_error":
                        controller.error = int(troubled)
                    else:
                        controller.silent = troubled
            case "stuck_gate":
                self.gate.set_stuck_open(now_ns, on)
            case "aiming_ignores_gate":
                aiming = self.controllers["aiming"]
                assert isinstance(aiming, CoboltController)
                aiming.input_wired = not on
            case "lost_video" if self.camera:
                self.camera.set("connected", not on)
            case "frozen_video" if self.camera:
                ends = {each.end for each in active}
                self.camera.set("frozen", {"box", "host"} if "both" in ends else ends)
            case "beam_reflection" if self.camera:
                self.camera.set("reflection", on)
            case "corrupted_bytes":
                self.cable.bit_flips_per_byte = max((each.bit_flips_per_byte for each in active), default=0)
            case "unplug":
                self.cable.plug(not on)
