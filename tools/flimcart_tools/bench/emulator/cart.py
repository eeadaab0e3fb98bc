"""The emulated cart: wires its parts to the firmware, and moves them on in real time."""

import dataclasses
import json
import select
import shutil
import socket
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from flimcart_firmware.service.store import FILE_NAMES
from flimcart_kernel import InputError, Model
from flimcart_protocol.messages import CaptureBackground, Check, Message, Sample, StartScan
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator import wiring
from flimcart_tools.bench.emulator.box_state import install_calibration
from flimcart_tools.bench.emulator.devices.cable import Cable
from flimcart_tools.bench.emulator.devices.camera import Feed
from flimcart_tools.bench.emulator.devices.camera_process import CameraProcess
from flimcart_tools.bench.emulator.devices.controllers import (
    CoboltController,
    Controller,
    TeemController,
)
from flimcart_tools.bench.emulator.devices.detection import Detection
from flimcart_tools.bench.emulator.devices.fault_effects import FaultEffects
from flimcart_tools.bench.emulator.devices.gate_circuit import GateCircuit
from flimcart_tools.bench.emulator.devices.lab_replay import LabReplay
from flimcart_tools.bench.emulator.devices.laser_shots import LaserShots
from flimcart_tools.bench.emulator.faults import FaultSchedule
from flimcart_tools.bench.emulator.firmware_process import FirmwareProcess, write_config
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.simulation.detectors import parametric_calibration

_IDLE_S = 0.005
_BOX_UPTIME_NS = 1_000_000_000_000
_SMALL_PACKET_BYTES = 256


class EmulatedCart:
    """The hardware around one firmware process. All of it but the camera runs in `run_once`.

    `folder` is the box's state folder, and holds the sockets. `events` gets the log. `closing` gets all that
    must be closed.
    """

    def __init__(self, scenario: Scenario, folder: Path, events: Path | None, closing: ExitStack) -> None:
        calibration = read_calibration(scenario.detectors) if scenario.detectors else parametric_calibration()
        channels = len(calibration.detectors)
        model = _install_model(folder, scenario.model or DEMO_MODEL_PATH, channels)
        if any(fault.channel > channels for fault in scenario.fault):
            raise InputError(f"a fault names a channel past this cart's {channels}")
        if scenario.calibrated:
            install_calibration(folder, calibration, checked=scenario.checked)

        self._events = closing.enter_context(events.open("w")) if events else None
        self._sample = scenario.sample
        self._scanning = False
        self._switches = {"interlock_closed": True, "footswitch_down": True}
        self._overruns = 0
        self.clock = wiring.BoxClock(time.monotonic_ns() - _BOX_UPTIME_NS, scenario.clock_drift_ppm)
        self.scene = Scene(scenario)
        self.host_video = folder / "host_video"
        self.camera = None
        if scenario.camera:
            box_feed = Feed(folder / "camera", scenario.box_video_delay_s)
            host_feed = Feed(self.host_video, scenario.host_video_delay_s)
            self.camera = CameraProcess(self.scene, box_feed, host_feed)
            closing.callback(self.camera.close)
        detection = Detection(calibration, scenario.seed, scenario.digitizer.optics)
        self.shots = LaserShots(detection, self.scene, channels, scenario.shot_rate_hz, scenario.seed)
        if scenario.replay:
            self.shots.replay = LabReplay(scenario.replay, calibration, closing)
        self.gate = GateCircuit(self._light_changed)
        self.controllers: dict[str, Controller] = {
            "uv": TeemController(scenario.controller_speed),
            "aiming": CoboltController(scenario.controller_speed, scenario.aiming_laser),
        }
        self.url = f"serial:{folder / 'port'}"
        sent_log = closing.enter_context(scenario.sent_log.open("wb")) if scenario.sent_log else None
        self.cable = Cable(folder / "port", scenario.port, scenario.seed, self._overhear, sent_log)
        self._listeners = {wiring.listen(folder / name): name for name in ("digitizer", "gain", "gate")}
        self._wires: dict[str, socket.socket] = {}
        effects = FaultEffects(
            self.shots, self.controllers, self.gate, self.camera, self.cable, self.set_switch, self.log
        )
        self.faults = FaultSchedule(effects.impose)
        self.faults.replace(scenario.fault, time.monotonic_ns())

        config_path = folder / "flimcart.toml"
        write_config(config_path, self._box_config(scenario, folder, model, channels))
        self.firmware = FirmwareProcess(scenario.firmware, config_path, self._firmware_started)
        closing.callback(self.firmware.kill)

    def _box_config(self, scenario: Scenario, folder: Path, model: Model, channels: int) -> dict[str, Any]:
        """The firmware's config, which names an emulated driver for each device."""

        def emulated(name: str, **options: object) -> dict[str, object]:
            return {"driver": "emulated", "socket": str(folder / name), **options}

        replay = self.shots.replay
        clock = dataclasses.asdict(self.clock)
        sampling = replay.sampling if replay else self.shots.detection.pulses.sampling
        return {
            "serial": "EMULATOR",
            "state_dir": str(folder),
            "serial_port": self.cable.box.path,
            **scenario.model_dump(include={"limits", "acquisition", "check", "usb"}),
            "kernel": model.settings.features(),
            "clock": {"driver": "emulated", **clock},
            "digitizer": emulated(
                "digitizer",
                channels=channels,
                simulated=replay.simulated if replay else True,
                shot_rate_hz=scenario.shot_rate_hz,
                **dataclasses.asdict(sampling),
            ),
            "gain": emulated("gain", channels=channels),
            "gate": emulated("gate"),
            "camera": emulated("camera", **clock) if self.camera else None,
            "uv_laser": {"driver": "emulated-teem", **self.controllers["uv"].driver_settings},
            "aiming_laser": {"driver": "emulated-cobolt", **self.controllers["aiming"].driver_settings},
        }

    def _firmware_started(self, pid: int) -> None:
        self.log(time.monotonic_ns(), "firmware_started", pid=pid)

    @property
    def firmware_is_up(self) -> bool:
        return "digitizer" in self._wires

    def log(self, time_ns: int, event: str, **details: object) -> None:
        if self._events:
            print(
                json.dumps({"monotonic_s": time_ns / 1e9, "event": event, **details}),
                file=self._events,
                flush=True,
            )

    def set_switch(self, name: str, value: bool) -> None:
        self._switches[name] = value
        self._send("gate", wiring.SWITCHES.pack(*self._switches.values()))
        self.gate.set_interlock(time.monotonic_ns(), self._switches["interlock_closed"])
        for controller in self.controllers.values():
            controller.interlock_closed = self._switches["interlock_closed"]

    def run_once(self, also: list[Any]) -> list[Any]:
        """Wait for the next thing to do and do it. Returns those of `also` that can be read."""
        due_ns = self.shots.prepare(time.monotonic_ns())
        wait_s = _IDLE_S
        if due_ns is not None:
            wait_s = min(max(due_ns - time.monotonic_ns(), 0) / 1e9, _IDLE_S)
        # What comes over the gate's and the gain's wires is dated, so it need not end the wait.
        readers = [*also, *self._listeners, *self.controllers.values(), *self.cable.readers()]
        ready, _, _ = select.select(readers, self.cable.writers(), [], wait_s)
        self.cable.carry(ready)
        # Read the clock first. All that the firmware did before that moment is then in the sockets.
        now_ns = time.monotonic_ns()
        for packet in self._drain("gain"):
            time_ns, control_v = wiring.unpack_gains(packet)
            self.shots.set_control_v(time_ns, control_v)
        for packet in self._drain("gate"):
            self.gate.drive(*wiring.GATE_LINES.unpack(packet))
        for laser, controller in self.controllers.items():
            if controller in ready:
                controller.serve()
            self.gate.set_head(now_ns, laser, controller.head_on, controller.heeds_gate)
        self.faults.advance(now_ns)
        self._send_shots(now_ns)
        for listener, name in self._listeners.items():
            if listener in ready:
                self._connect(name, listener.accept()[0])
        self.firmware.supervise()
        return [each for each in also if each in ready]

    def _send_shots(self, now_ns: int) -> None:
        """Hand the firmware any shots that are due. Those that it has no room for are overruns."""
        taken = self.shots.take(now_ns)
        if taken is None:
            return
        times_ns, counts = taken
        header = wiring.SHOTS_HEADER.pack(len(times_ns), self._overruns)
        device_ns = np.array([self.clock.device_ns(time_ns) for time_ns in times_ns], np.int64)
        replayed_v = np.array(self.shots.replayed_v or (), np.float64)
        if self._send("digitizer", header + device_ns.tobytes() + counts.tobytes() + replayed_v.tobytes()):
            self._overruns = 0
        else:
            self._overruns += len(times_ns)

    def _connect(self, name: str, wire: socket.socket) -> None:
        if name in self._wires:
            self._wires[name].close()
        self._wires[name] = wire
        wire.setblocking(False)
        if name == "digitizer":
            self._overruns = 0
        elif name == "gate":
            # A dead firmware's lines stay as they were, which is the worse case, until a new one takes them.
            self.gate.drive(time.monotonic_ns(), toggled=False, uv=False, aiming=False, lamp=False)
            self._send("gate", wiring.SWITCHES.pack(*self._switches.values()))

    def _drain(self, name: str) -> list[bytes]:
        """All the packets that wait on a wire. A wire whose firmware has gone is closed."""
        packets = []
        if name in self._wires:
            try:
                while packet := self._wires[name].recv(_SMALL_PACKET_BYTES):
                    packets.append(packet)
            except BlockingIOError:
                return packets
            except ConnectionResetError:
                pass
            self._wires.pop(name).close()
        return packets

    def _send(self, name: str, packet: bytes) -> bool:
        with suppress(KeyError, OSError):
            return bool(self._wires[name].send(packet))
        return False

    def _light_changed(self, time_ns: int, laser: str, lit: bool) -> None:
        self.log(time_ns, "emission_on" if lit else "emission_off", laser=laser)
        if laser == "uv":
            self.shots.switch(time_ns, lit)
            if lit and self._scanning:
                self.scene.begin_scan(time_ns)
                self.faults.begin_scan(time_ns)
                if self.camera:
                    self.camera.begin_scan(time_ns)
        elif self.camera:
            self.camera.light_beam(time_ns, lit and not self.shots.fibre_broken)

    def _overhear(self, message: Message) -> None:
        """Move the probe as an operator would for this command of the host's."""
        if self.gate.lamp:  # an emission is under way. With the gate stuck open, light is no sign of that
            return
        match message:
            case CaptureBackground():
                aim = "air"
            case Check():
                aim = "standard"
            case Sample():
                aim = message.target
            case StartScan():
                aim = message.context
            case _:
                return
        self._scanning = isinstance(message, StartScan)
        self.shots.on_tissue = aim != "air"
        self.scene.on_dye = aim == "standard" or self._sample == "dye"


def _install_model(folder: Path, path: Path, channels: int) -> Model:
    """Put the model in the box's state folder. Raises InputError if it is for another number of channels."""
    model = Model.load(path)
    try:
        model.require_compatible(model.settings, channels)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    shutil.copyfile(path, folder / FILE_NAMES["model"])
    return model
