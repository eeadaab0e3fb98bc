"""The emulated cart: wires its parts to the firmware, and moves them on in real time."""

import dataclasses
import json
import select
import shutil
import socket
import struct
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


class EmulatedCart:
    """All of it but the camera runs in `run_once`."""

    def __init__(self, scenario: Scenario, folder: Path, events: Path | None, closing: ExitStack) -> None:
        calibration = read_calibration(scenario.detectors) if scenario.detectors else parametric_calibration()
        channels = len(calibration.detectors)
        model_path = scenario.model or DEMO_MODEL_PATH
        model = Model.load(model_path)
        try:
            model.require_compatible(model.settings, channels)
        except InputError as error:
            raise InputError(f"{model_path}: {error}") from error
        if any(fault.channel > channels for fault in scenario.fault):
            raise InputError(f"a fault names a channel past this cart's {channels}")
        if scenario.calibrated:
            install_calibration(folder, calibration, checked=scenario.checked)
        shutil.copyfile(model_path, folder / FILE_NAMES["model"])

        self._events = closing.enter_context(events.open("w")) if events else None
        self._sample = scenario.sample
        self._scanning = False
        self._switches = {"interlock_closed": True, "footswitch_down": True}
        self._overruns = 0
        self.clock = wiring.BoxClock(time.monotonic_ns() - _BOX_UPTIME_NS, scenario.clock_drift_ppm)
        self.scene = Scene(scenario)
        self.host_video = folder / "host_video"
        feeds = (
            (folder / "camera", scenario.box_video_delay_s),
            (self.host_video, scenario.host_video_delay_s),
        )
        self.camera = CameraProcess(self.scene, *feeds) if scenario.camera else None
        if self.camera:
            closing.callback(self.camera.close)
        detection = Detection(calibration, scenario.seed, scenario.digitizer.optics)
        self.shots = LaserShots(detection, self.scene, channels, scenario.shot_rate_hz, scenario.seed)
        replay = self.shots.replay = (
            LabReplay(scenario.replay, calibration, closing) if scenario.replay else None
        )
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

        def emulated(name: str, **options: object) -> dict[str, object]:
            return {"driver": "emulated", "socket": str(folder / name), **options}

        def laser(driver: str, controller: Controller) -> dict[str, object]:
            return {"driver": driver, **controller.driver_settings}

        clock = dataclasses.asdict(self.clock)
        sampling = dataclasses.asdict((replay or detection.pulses).sampling)
        config: dict[str, Any] = {
            "serial": "EMULATOR",
            "state_dir": str(folder),
            "serial_port": self.cable.box.path,
            **scenario.model_dump(include={"limits", "acquisition", "check", "usb"}),
            "kernel": model.settings.features(),
            "clock": {"driver": "emulated", **clock},
            "digitizer": emulated(
                "digitizer",
                channels=channels,
                simulated=not replay or replay.simulated,
                shot_rate_hz=scenario.shot_rate_hz,
                **sampling,
            ),
            "gain": emulated("gain", channels=channels),
            "gate": emulated("gate"),
            "camera": emulated("camera", **clock) if self.camera else None,
            "uv_laser": laser("emulated-teem", self.controllers["uv"]),
            "aiming_laser": laser("emulated-cobolt", self.controllers["aiming"]),
        }
        write_config(folder / "flimcart.toml", config)
        self.firmware = FirmwareProcess(
            scenario.firmware,
            folder / "flimcart.toml",
            lambda pid: self.log(time.monotonic_ns(), "firmware_started", pid=pid),
        )
        closing.callback(self.firmware.kill)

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
        wait_s = _IDLE_S if due_ns is None else min(max(due_ns - time.monotonic_ns(), 0) / 1e9, _IDLE_S)
        # What comes over the gate's and the gain's wires is dated, so it need not end the wait.
        readers = [*also, *self._listeners, *self.controllers.values(), *self.cable.readers()]
        ready = select.select(readers, self.cable.writers(), [], wait_s)[0]
        self.cable.carry(ready)
        # Read the clock first. All that the firmware did before that moment is then in the sockets.
        now_ns = time.monotonic_ns()
        for packet in self._drain("gain"):
            time_ns, *control_v = struct.unpack(f"<q{len(packet) // 8 - 1}d", packet)
            self.shots.set_control_v(time_ns, tuple(control_v))
        for packet in self._drain("gate"):
            self.gate.drive(*wiring.GATE_LINES.unpack(packet))
        for laser, controller in self.controllers.items():
            if controller in ready:
                controller.serve()
            self.gate.set_head(now_ns, laser, controller.head_on, controller.heeds_gate)
        self.faults.advance(now_ns)
        if taken := self.shots.take(now_ns):
            times_ns, counts = taken
            device_ns = np.array([self.clock.device_ns(time_ns) for time_ns in times_ns], np.int64)
            packet = wiring.SHOTS_HEADER.pack(len(times_ns), self._overruns) + device_ns.tobytes()
            packet += counts.tobytes() + np.array(self.shots.replayed_v or (), np.float64).tobytes()
            sent = self._send("digitizer", packet)
            self._overruns = 0 if sent else self._overruns + len(times_ns)
        for listener, name in self._listeners.items():
            if listener in ready:
                self._connect(name, listener.accept()[0])
        self.firmware.supervise()
        return [each for each in also if each in ready]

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
        packets = []
        if name in self._wires:
            try:
                while packet := self._wires[name].recv(256):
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
        # With the gate stuck open, the light is no sign that an emission is under way.
        if isinstance(message, CaptureBackground | Check | StartScan | Sample) and not self.gate.lamp:
            aim = getattr(message, "context", None) or getattr(message, "target", "air")
            aim = "standard" if isinstance(message, Check) else aim
            self.shots.on_tissue, self._scanning = aim != "air", isinstance(message, StartScan)
            self.scene.on_dye = aim == "standard" or self._sample == "dye"
