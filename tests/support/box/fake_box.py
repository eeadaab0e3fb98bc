"""The real processing loop on a fake clock, with the emulator's optics and a host that speaks raw frames."""

import dataclasses
import functools
import math
from concurrent.futures import Executor, Future

import numpy as np

from flimcart_firmware import drivers
from flimcart_firmware.box import Box
from flimcart_firmware.configuration.config import BoxConfig
from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.measuring.case import learn_background
from flimcart_firmware.service.store import FILE_NAMES
from flimcart_kernel import Settings
from flimcart_protocol import codec, messages
from flimcart_protocol.framing import Deframer, Frame
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.box_state import install_calibration
from flimcart_tools.bench.emulator.devices.detection import Detection
from flimcart_tools.bench.emulator.devices.gate_circuit import GateCircuit
from flimcart_tools.bench.emulator.devices.laser_shots import LaserShots
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics, PulseSimulator

MS = 1_000_000
CALIBRATION = parametric_calibration()


@functools.cache
def _scene():
    return Scene(Scenario(camera=False, film_fraction=0))


@functools.cache
def _background(calibration):
    pulses = PulseSimulator(calibration, Optics(), 1)
    control_v = tuple(detector.control_v_for(100) for detector in calibration.detectors)
    return learn_background(
        pulses.fire(4, 0, control_v, 480), control_v, pulses.sampling, calibration, Settings(), 0
    )


class AtOnce(Executor):
    def submit(self, work, *arguments):
        future = Future()
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class Digitizer(drivers.Digitizer):
    simulated = True
    shot_rate_hz = 480.0

    def __init__(self, cart, pulses, channels):
        self.cart = cart
        self.sampling = pulses.sampling
        self.channels = channels
        self.latency_ns = MS
        self.error = None
        self._buffer = np.zeros(0)

    def read(self, timeout_s):
        self._buffer.fill(0)  # as a driver that reuses it may
        if self.error:
            self.cart.now_ns += 10 * MS
            raise drivers.DriverError(self.error)
        cart = self.cart
        due_ns = self.cart.shots.next_due_ns()
        wait_ns = round(timeout_s * 1e9)
        if due_ns is not None:
            wait_ns = min(wait_ns, due_ns + self.latency_ns - cart.now_ns)
        cart.now_ns += max(wait_ns, 0) + 50_000
        cart.circuit.advance(cart.now_ns)
        taken = cart.shots.take(cart.now_ns - self.latency_ns)
        if not taken:
            return None
        self._buffer = taken[1].copy()
        return drivers.Shots(np.array(taken[0]), self._buffer)


class GainDac(drivers.GainDac):
    settle_s = 0.0014
    highest_v = 0.0

    def __init__(self, cart, channels):
        self.cart = cart
        self.channels = channels
        self.writes_ns = []
        self.delay_ns = 0

    def set(self, control_v):
        self.cart.now_ns += self.delay_ns
        self.highest_v = max(self.highest_v, *control_v)
        self.writes_ns.append(self.cart.now_ns)
        self.cart.shots.set_control_v(self.cart.now_ns, tuple(control_v))
        return tuple(control_v)


class Gate(drivers.Gate):
    def __init__(self, cart):
        self.cart = cart
        self.levels = (False, False, False)
        self.error = None
        self.inputs = drivers.Switches(True, True)

    def toggle(self):
        self.cart.circuit.drive(self.cart.now_ns, True, *self.levels)

    def enable(self, *, uv, aiming, lamp):
        if self.error:
            raise drivers.DriverError(self.error)
        self.levels = uv, aiming, lamp
        self.cart.circuit.drive(self.cart.now_ns, False, *self.levels)

    def switches(self):
        return self.inputs


class Laser(drivers.Laser):
    poll_period_s = 0.05
    lag_ns = 0
    _pending = None

    def __init__(self, cart, name):
        self.cart = cart
        self.name = name
        self.on = False
        self.error = None

    def switch(self, on):
        if not (self._pending and self._pending[0] == on):
            self._pending = on, self.cart.now_ns + self.lag_ns
        self._follow()

    def _follow(self):
        if self._pending and self.cart.now_ns >= self._pending[1]:
            self.on = self._pending[0]
            self._pending = None
            self.cart.circuit.set_head(self.cart.now_ns, self.name, self.on)

    def is_on(self):
        self._follow()
        if self.error:
            raise drivers.DriverError(self.error)
        return self.on


class Host:
    """It answers tokens while `alive`, and takes the box's frames while `reading`."""

    def __init__(self, cart, port):
        self.cart = cart
        self.port = port
        self.alive = True
        self.reading = True
        self.session = 0
        self.requests = 0
        self.idle_ms = 0
        self.missing = 0
        self._expected = 0
        self.bytes_per_s = math.inf
        self._busy_ns = 0
        self.heard = []
        self.said = b""

    def send(self, message):
        self.write(Frame(self.session, 0, codec.pack(message)).encode())

    def write(self, data):
        self.said += data
        self.port.feed(data)

    def listen(self):
        while self.reading and self.cart.now_ns >= self._busy_ns and (batch := self.port.next_batch()):
            self._busy_ns = self.cart.now_ns + 1e9 * sum(map(len, batch)) / self.bytes_per_s
            for frame in Deframer().feed(b"".join(batch)):
                message = codec.unpack(frame.payload)
                self.heard.append(message)
                if isinstance(message, messages.Welcome):
                    self.session = frame.session
                    self._expected = frame.sequence
                if frame.session:
                    self.missing += frame.sequence - self._expected
                    self._expected = frame.sequence + 1
                if isinstance(message, messages.Token) and self.alive:
                    self.send(messages.Heartbeat(token=message.token, idle_ms=self.idle_ms))

    def post(self, command):
        self.requests += 1
        self.send(dataclasses.replace(command, request=self.requests))
        return self.requests

    def answers(self, request):
        return [each for each in self.heard if getattr(each, "request", None) == request]

    def ask(self, command):
        request = self.post(command)
        self.cart.run_until(lambda: self.answers(request))
        return self.answers(request)[0]

    def all(self, kind):
        return [each for each in self.heard if isinstance(each, kind)]


class FakeBox:
    def __init__(
        self,
        folder,
        calibration=CALIBRATION,
        camera=None,
        files=("calibration", "model"),
        scene=None,
        hardware=None,
        checked=True,
        optics=None,
        **config,
    ):
        if "calibration" in files:
            install_calibration(folder, calibration, checked=checked)
        if "model" in files:
            (folder / FILE_NAMES["model"]).write_bytes(DEMO_MODEL_PATH.read_bytes())
        self.now_ns = 1000 * MS
        self.light = []
        self._calibration = calibration
        detection = Detection(calibration, 0, optics or Optics())
        channels = len(calibration.detectors)
        self.shots = LaserShots(detection, scene or _scene(), channels, 480.0, 0)
        self.circuit = GateCircuit(self._light_changed)
        self.hardware = Hardware(
            lambda: self.now_ns,
            Gate(self),
            Laser(self, "uv"),
            Laser(self, "aiming"),
            GainDac(self, channels),
            Digitizer(self, detection.pulses, channels),
            camera,
        )
        self.hardware = hardware(self) if hardware else self.hardware
        self.host, self.other_host = (Host(self, HostPort(self.hardware.now)) for _ in range(2))
        config = BoxConfig.model_validate({"serial": "TEST", "state_dir": str(folder), **config})
        self.box = Box(config, Settings(), self.hardware, [self.host.port, self.other_host.port], AtOnce())
        self._polled_ns = 0
        self.run_until(lambda: self.status.state == "ready")
        self.host.ask(messages.Hello())

    @property
    def status(self):
        return self.box.status()

    @property
    def lit(self):
        return self.circuit.lit("uv", self.now_ns) or self.circuit.lit("aiming", self.now_ns)

    @property
    def points(self):
        return self.host.all(messages.Measurement)

    def with_background(self):
        """Skips the capture, which has its own tests."""
        self.box.cases.current.background = dataclasses.replace(
            _background(self._calibration), calibration=self.box.store.calibration, taken_ns=self.now_ns
        )
        self.shots.on_tissue = True
        return self

    def scanning(self):
        assert self.with_background().host.ask(messages.StartScan(context="cavity")).error is None
        assert self.lit
        return self

    def run_until(self, done, limit_ms=20_000):
        began_ns = self.now_ns
        while not done():
            assert self.now_ns - began_ns < limit_ms * MS, f"still waiting, in state {self.status.state}"
            if self.now_ns - self._polled_ns >= 50 * MS:
                self._polled_ns = self.now_ns
                for laser in self.box.lasers:
                    laser.exchange()
            while self.box.tap and self.hardware.camera.due(self):
                self.box.tap.read_frame()
            self.box.run_once()
            self.host.listen()
            self.other_host.listen()
        return (self.now_ns - began_ns) / MS

    def run(self, ms):
        until_ns = self.now_ns + ms * MS
        self.run_until(lambda: self.now_ns >= until_ns, ms + 1000)

    def _light_changed(self, time_ns, laser, lit):
        self.light.append((time_ns, laser, lit))
        if laser == "uv":
            self.shots.switch(time_ns, lit)
