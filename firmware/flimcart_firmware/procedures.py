"""What each command does. A long one is a generator that the loop resumes on every pass."""

import dataclasses
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from flimcart_firmware.beam.beam_timing import BeamTiming
from flimcart_firmware.config import AcquisitionConfig
from flimcart_firmware.hardware import Hardware
from flimcart_firmware.lasers.laser_poll import LaserPoll
from flimcart_firmware.lasers.safety import HOST_TIMEOUT_NS, Activity, Safety
from flimcart_firmware.link.host_session import NEVER_NS, Answer, HostSession, Refusal
from flimcart_firmware.measuring.acquisition import Acquisition, RawPoint
from flimcart_firmware.measuring.case import Case, PointReader, learn_background
from flimcart_firmware.measuring.gain_control import GainControl
from flimcart_firmware.service.store import Store
from flimcart_kernel import Calibration, InputError, Settings
from flimcart_protocol import messages
from flimcart_protocol.messages import SHOTS_PER_POINT, Command, Scan, State, Waveforms

_DRAIN_NS = 150_000_000  # after the gate shuts, for the last shots and frames to arrive
_FIRST_SCAN_GAIN = 30.0
_MAX_WAITING = 8

T = TypeVar("T")
Steps = Generator[None, None, T]


@dataclasses.dataclass
class Procedures:
    hardware: Hardware
    config: AcquisitionConfig
    settings: Settings
    safety: Safety
    lasers: Sequence[LaserPoll]
    gain: GainControl
    acquisition: Acquisition
    timing: BeamTiming
    store: Store
    host: HostSession
    worker: Executor
    counters: Counter[str]

    def __post_init__(self) -> None:
        self.case = Case()
        self.activity: Activity | None = None  # outlasts the emission, until its data is dealt with
        self.tissue_ns = NEVER_NS
        self.processing_ns: list[int] = []
        self._reader: PointReader | None = None
        self._points: deque[RawPoint] = deque()
        self._tasks: deque[tuple[Steps[None], Answer]] = deque()

    @property
    def state(self) -> State:
        return self.activity if self.activity and self.safety.state == "ready" else self.safety.state

    @property
    def scan(self) -> Scan | None:
        scan = self.case.scan
        return dataclasses.replace(scan, points=self._reader.points) if scan and self._reader else scan

    @property
    def simulated(self) -> bool:
        return self.hardware.simulated or bool(self.store.calibration and self.store.calibration.simulated)

    def handle(self, command: Command, answer: Answer) -> None:
        if isinstance(command, messages.StreamWaveforms):
            self.host.waveforms_every = max(0, command.every)
            return answer(None)
        if isinstance(command, messages.ResetFault) and self.safety.fault is None:
            return answer(None)  # and not later, when it would clear a fault that nobody has seen
        if isinstance(command, messages.Stop | messages.Goodbye):
            self.safety.stop("stopped", self.hardware.now())
        may_wait = isinstance(command, messages.Stop | messages.Goodbye | messages.ResetFault)
        if len(self._tasks) >= (_MAX_WAITING if may_wait else 1):
            return answer(Refusal("busy", f"the cart is busy ({self.state}): call stop_scan() first"))
        self._tasks.append((self._steps(command, answer), answer))
        return self.advance([])

    def advance(self, points: list[RawPoint]) -> None:
        self._points.extend(points)
        while self._tasks:
            steps, answer = self._tasks[0]
            try:
                return next(steps)
            except StopIteration:
                answer(None)
            except Refusal as refusal:
                answer(refusal)
            except OSError as error:
                self.safety.trip("hardware", self.hardware.now(), str(error))
                answer(self._interruption())
            self._tasks.popleft()
        return None

    def _steps(self, command: Command, answer: Answer) -> Steps[None]:
        match command:
            case messages.NewCase():
                self.case = Case()
            case messages.CaptureBackground():
                yield from self._capture_background()
            case messages.StartScan():
                yield from self._scan(command.context, answer)
            case messages.Sample():
                yield from self._sample(command)
            case messages.ResetFault():
                yield from self._reset()
            case messages.Upload():
                yield from self._upload(command)

    def _capture_background(self) -> Steps[None]:
        calibration = self._require_calibrated()
        # The probe or the video equipment may have been changed, so nothing older may outlive a failure.
        self.case.background = None
        self.timing.forget()
        now, wanted = self.hardware.now, self.config.background_shots // SHOTS_PER_POINT
        with self._acquiring("background"):
            yield from self._open_gate("background", _control_v(calibration, self.config.background_gain))
            while self.safety.emitting and (len(self._points) < wanted or self.timing.blinking(now())):
                yield
            if not self.safety.emitting:
                raise self._interruption()
            self.safety.stop("finished", now())
            shots = np.concatenate([point.counts for point in self._points], axis=1)
            sampling, control_v = (
                self.hardware.digitizer.sampling,
                self._points[-1].control_v or self.gain.control_v,
            )
            self._points.clear()
            background = yield from self._on_worker(
                "bad_background",
                lambda: learn_background(shots, control_v, sampling, calibration, self.settings),
            )
            while self.timing.measuring:
                yield
            self.case.background = background

    def _scan(self, context: messages.Context, answer: Answer) -> Steps[None]:
        calibration, case = self._require_calibrated(), self.case
        if case.background is None:
            raise Refusal("no_background", "this case has no background: call capture_background() first")
        number = case.scan.number + 1 if case.scan else 1
        reader = PointReader(
            case.background,
            self.store.model,
            self.gain,
            self.worker,
            number,
            simulated_input=self.hardware.digitizer.simulated,
            marked_simulated=self.simulated,
        )
        with self._acquiring("scanning"):
            yield from self._open_gate("scanning", _control_v(calibration, _FIRST_SCAN_GAIN))
            scan = Scan(
                case=case.identifier,
                number=number,
                context=context,
                started_device_ns=self.safety.entered_ns,
                points=0,
                end=None,
            )
            case.scan, self._reader = scan, reader
            answer(None)
            while self.safety.emitting:
                self._send_points(reader)
                yield
            drained_ns = self.hardware.now() + _DRAIN_NS + (self.timing.delay_ns or 0)
            while self.hardware.now() < drained_ns:
                self._send_points(reader)
                yield
            self._send_points(reader)
            case.scan = dataclasses.replace(scan, points=reader.points, end=self.safety.stop_reason)
            self._reader = None

    def _send_points(self, reader: PointReader) -> None:
        while self._points:
            began_ns, point = time.perf_counter_ns(), self._points.popleft()
            measurement = reader.read(point)
            self.host.send(measurement)
            if self.host.waveforms_every and measurement.index % self.host.waveforms_every == 0:
                counts = point.counts.astype("<i2", copy=False).tobytes()
                scan, index, control_v = measurement.scan, measurement.index, measurement.control_v
                self.host.send(Waveforms(scan=scan, index=index, control_v=control_v, counts=counts))
            if measurement.status == "ok":
                self.tissue_ns = point.device_ns
            self.counters["points"] += 1
            self.processing_ns.append(time.perf_counter_ns() - began_ns)

    def _sample(self, command: messages.Sample) -> Steps[None]:
        channels, most = self.hardware.gain.channels, messages.MAX_SAMPLE_POINTS
        if len(command.control_v) != channels or not all(0 <= volts <= 10 for volts in command.control_v):
            raise Refusal("bad_command", f"sample.control_v must be {channels} voltages of 0 to 10 V")
        if not 1 <= command.points <= most:
            raise Refusal("bad_command", f"sample.points must be 1 to {most}")
        self._require_ready()
        with self._acquiring("background"):
            yield from self._open_gate("background", command.control_v)
            for index in range(command.points):
                while self.safety.emitting and not self._points:
                    yield
                if not self.safety.emitting:
                    raise self._interruption()
                point = self._points.popleft()
                control_v, counts = (
                    point.control_v or self.gain.control_v,
                    point.counts.astype("<i2").tobytes(),
                )
                self.host.send(Waveforms(scan=0, index=index, control_v=control_v, counts=counts))
            self.safety.stop("finished", self.hardware.now())
            yield  # the gate shuts on this pass

    def _reset(self) -> Steps[None]:
        if self.safety.fault is None:
            return
        self.safety.reset(self.hardware.now())
        for laser in self.lasers:
            laser.recheck()
        self.hardware.digitizer.restart()
        while self.safety.state == "reset":
            yield
        if self.safety.state != "ready":
            raise self._interruption()

    def _upload(self, piece: messages.Upload) -> Steps[None]:
        try:
            content = self.store.receive(piece)
        except InputError as error:
            raise Refusal("bad_file", str(error)) from error
        if content is not None:
            try:
                yield from self._on_worker("bad_file", lambda: self.store.install(piece.kind, content))
            except OSError as error:
                raise Refusal("storage", f"the box could not save it ({error.strerror})") from error
            finally:
                if self.case.background and self.case.background.calibration is not self.store.calibration:
                    self.case.background = None

    def _require_calibrated(self) -> Calibration:
        self._require_ready()
        if self.store.calibration is None:
            raise Refusal(
                "no_calibration", "the box has no calibration: upload one, or run `flimcart calibrate`"
            )
        if self.store.calibration.simulated and not self.hardware.digitizer.simulated:
            raise Refusal("no_calibration", "the box has a simulated calibration: upload this cart's own")
        return self.store.calibration

    def _require_ready(self) -> None:
        if self.safety.fault:
            raise self._interruption()
        if self.safety.state != "ready":
            raise Refusal("busy", f"the cart is busy ({self.state}): wait until it is ready")
        if self.hardware.now() - self.host.alive_ns > HOST_TIMEOUT_NS:
            raise Refusal("no_heartbeat", "the host has not echoed a recent token: send heartbeats")
        if not self.hardware.gate.switches().footswitch_down:
            raise Refusal("footswitch", "the footswitch is up: hold it down, then start")

    @contextmanager
    def _acquiring(self, activity: Activity) -> Iterator[None]:
        self.activity = activity
        try:
            yield
        finally:
            self.activity = None
            self.acquisition.end()
            self.counters["shots_unused"] += SHOTS_PER_POINT * len(self._points)
            self._points.clear()
            self.gain.set([0.0] * self.hardware.gain.channels)  # room light harms an APD at high gain

    def _open_gate(self, activity: Activity, control_v: Sequence[float]) -> Steps[None]:
        self.gain.set(control_v)
        self.acquisition.begin(self.hardware.now() + self.gain.settle_ns)
        time.sleep(self.hardware.gain.settle_s)
        self.safety.start(activity, self.hardware.now())
        while self.safety.state == "warm_up":
            yield
        if not self.safety.emitting:
            raise self._interruption()

    def _on_worker(self, code: str, work: Callable[[], T]) -> Steps[T]:
        future = self.worker.submit(work)
        while not future.done():
            yield
        try:
            return future.result()
        except InputError as error:
            raise Refusal(code, str(error)) from error

    def _interruption(self) -> Refusal:
        if fault := self.safety.fault:
            return Refusal("fault", f"{fault.cause}: {fault.detail} Then reset the fault.")
        return Refusal("interrupted", f"it was cut short ({self.safety.stop_reason}): start it again")


def _control_v(calibration: Calibration, gain: float) -> list[float]:
    return [detector.control_v_for(gain) for detector in calibration.detectors]
