"""The processing loop. It alone keeps the gate open, so whatever stops it also stops the light."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from flimcart_firmware.beam.beam_timing import BeamTiming
from flimcart_firmware.beam.video_tap import VideoTap
from flimcart_firmware.config import BoxConfig
from flimcart_firmware.hardware import Hardware
from flimcart_firmware.lasers.laser_poll import LaserPoll
from flimcart_firmware.lasers.safety import EmissionLimits, Inputs, Safety
from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.link.host_session import NEVER_NS, HostSession
from flimcart_firmware.measuring.acquisition import Acquisition, RawPoint
from flimcart_firmware.measuring.gain_control import GainControl
from flimcart_firmware.procedures import Procedures
from flimcart_firmware.service.store import Store
from flimcart_kernel import SIMD, Settings
from flimcart_protocol.messages import Counters, Status, Welcome

PASS_S = 0.01  # the longest wait in one pass
_STATUS_PERIOD_NS = 250_000_000
_BACKGROUND_SPARE_S = 5.0

log = logging.getLogger(__name__)


class Box:
    """The caller runs `lasers` and `tap` on threads, and `run_once` in a loop."""

    def __init__(
        self,
        config: BoxConfig,
        settings: Settings,
        hardware: Hardware,
        ports: Sequence[HostPort],
        worker: Executor,
    ) -> None:
        self._serial, self._version = config.serial, version("flimcart")
        self._hardware, self._ports = hardware, ports
        self._now = now = hardware.now
        self._counters: Counter[str] = Counter()
        self._reported_ns = NEVER_NS
        self._reported: tuple[object, ...] = ()
        self._processing_us = (0.0, 0.0)
        self.lasers = (
            LaserPoll("UV laser", hardware.uv_laser, now),
            LaserPoll("aiming laser", hardware.aiming_laser, now),
        )
        self.tap = VideoTap(hardware.camera, self._counters) if hardware.camera else None
        background_s = config.acquisition.background_shots / hardware.digitizer.shot_rate_hz
        limits = EmissionLimits(
            warm_up_ns=round(config.limits.warm_up_s * 1e9),
            background_ns=round((background_s + _BACKGROUND_SPARE_S) * 1e9),
            scan_ns=round(config.limits.scan_s * 1e9),
            no_tissue_ns=round(config.limits.no_tissue_s * 1e9),
        )
        self._store = Store(Path(config.state_dir), hardware.digitizer.channels, settings)
        self._safety = Safety(limits, now())
        self._gain = GainControl(hardware.gain, config.acquisition.target_peak_v, now)
        self._acquisition = Acquisition(hardware.digitizer, self._gain, self._counters)
        self._timing = BeamTiming()
        self._host = HostSession(ports, now, self.status, self._welcome, self._file)
        self._procedures = Procedures(
            hardware=hardware,
            config=config.acquisition,
            settings=settings,
            safety=self._safety,
            lasers=self.lasers,
            gain=self._gain,
            acquisition=self._acquisition,
            timing=self._timing,
            store=self._store,
            host=self._host,
            worker=worker,
            counters=self._counters,
        )

    def run_once(self) -> None:
        for command, answer in self._host.commands():
            self._procedures.handle(command, answer)
        self._guard()
        self._procedures.advance(self._read_points())
        if self.tap:
            self.tap.searching = self._timing.may_be_in_view(self._now())
            for message in self._timing.update(self._now(), self.tap.take()):
                self._host.send(message)
        self._report()

    def shut_down(self) -> None:
        self._safety.shut_down(self._now())
        self._guard()
        self._report()

    def _guard(self) -> None:
        gate, safety = self._hardware.gate, self._safety
        try:
            switches, states = gate.switches(), {laser.state for laser in self.lasers}
            inputs = Inputs(
                interlock_closed=switches.interlock_closed,
                footswitch_down=switches.footswitch_down,
                lasers=states.pop() if len(states) == 1 else "changing",
                laser_error=next(filter(None, (laser.error for laser in self.lasers)), None),
                host_ns=self._host.alive_ns,
                application_ns=self._host.application_ns,
                shot_ns=self._acquisition.last_shot_ns or NEVER_NS,
                tissue_ns=self._procedures.tissue_ns,
            )
            safety.step(self._now(), inputs)
            if safety.emitting:
                gate.toggle()
            aiming = self._timing.lit(self._now(), safety.emitting)
            gate.enable(uv=safety.emitting, aiming=aiming, lamp=safety.active)
        except OSError as error:
            safety.trip("hardware", self._now(), f"gate: {error}")
            with suppress(OSError):  # with no toggles it shuts anyway
                gate.enable(uv=False, aiming=False, lamp=False)
        for laser in self.lasers:
            laser.want(safety.armed)

    def _read_points(self) -> list[RawPoint]:
        try:
            return self._acquisition.read(PASS_S)
        except OSError as error:
            self._safety.trip("hardware", self._now(), str(error))
            time.sleep(PASS_S)
            return []

    def _report(self) -> None:
        now_ns, safety = self._now(), self._safety
        case = self._procedures.case
        background = case.background and case.background.report
        news = (self._procedures.state, safety.emitting, safety.fault, case.scan, background)
        due = now_ns - self._reported_ns >= _STATUS_PERIOD_NS
        if due:
            times_ns = self._procedures.processing_ns or [0]
            self._processing_us = sum(times_ns) / len(times_ns) / 1000, max(times_ns) / 1000
            self._procedures.processing_ns, self._reported_ns = [], now_ns
        if due or news != self._reported:
            self._host.send(self.status())
        if news[:2] != self._reported[:2]:
            log.info("%s, lasers %s", self._procedures.state, "on" if safety.emitting else "dark")
        if safety.fault and safety.fault not in self._reported:
            log.error("fault (%s): %s", safety.fault.cause, safety.fault.detail)
        self._reported = news

    def status(self) -> Status:
        procedures, store, control_v = self._procedures, self._store, self._gain.control_v
        detectors = store.calibration.detectors if store.calibration else ()
        no_calls = None
        if store.model is None:
            no_calls = "the box has no model"
        elif store.model.simulated and not self._hardware.digitizer.simulated:
            no_calls = "the model was trained on simulated tissue, and this input is real"
        return Status(
            device_ns=self._now(),
            state=procedures.state,
            emitting=self._safety.emitting,
            fault=self._safety.fault,
            simulated=procedures.simulated,
            simulated_input=self._hardware.digitizer.simulated,
            case=procedures.case.identifier,
            background=procedures.case.background.report if procedures.case.background else None,
            scan=procedures.scan,
            calibration_sha256=store.sha256.get("calibration"),
            model_sha256=store.sha256.get("model"),
            no_calls=no_calls,
            control_v=control_v,
            gains=tuple(each.gain_at(volts) for each, volts in zip(detectors, control_v, strict=False)),
            video=self._timing.has_video,
            video_delay_ns=self._timing.delay_ns,
            processing_us_mean=self._processing_us[0],
            processing_us_max=self._processing_us[1],
            last_shot_device_ns=self._acquisition.last_shot_ns,
            counters=Counters(
                **self._counters,
                messages_dropped=sum(port.dropped for port in self._ports),
                damaged_input=sum(port.damaged for port in self._ports) + self._host.bad_messages,
            ),
        )

    def _file(self, sha256: str) -> bytes:
        """Empty for a file that is not in use."""
        for kind, content in tuple(self._store.contents.items()):  # an upload may change it meanwhile
            if self._store.sha256.get(kind) == sha256:
                return content
        background = self._procedures.case.background
        return background.files.get(sha256, b"") if background else b""

    def _welcome(self, request: int) -> Welcome:
        digitizer = self._hardware.digitizer
        return Welcome(
            request=request,
            serial=self._serial,
            firmware_version=self._version,
            simd=SIMD,
            real_laser=self._hardware.real_laser,
            channels=digitizer.channels,
            shot_rate_hz=digitizer.shot_rate_hz,
            sample_ns=digitizer.sampling.sample_ns,
            record_samples=digitizer.sampling.record_samples,
            volts_per_count=digitizer.sampling.volts_per_count,
            status=self.status(),
        )
