"""The processing loop. It alone keeps the gate open, so whatever stops it also stops the light."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path

from flimcart_firmware.beam.beam_timing import BeamTiming
from flimcart_firmware.beam.video_tap import VideoTap
from flimcart_firmware.configuration.config import BoxConfig
from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.drivers import Switches
from flimcart_firmware.lasers.aiming_poll import AimingPoll
from flimcart_firmware.lasers.dose.record import DoseRecord
from flimcart_firmware.lasers.dose.spot_dose import SpotDose
from flimcart_firmware.lasers.laser_poll import LaserPoll
from flimcart_firmware.lasers.safety import GATE_SHUT_NS, EmissionLimits, Inputs, Safety
from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.link.host_session import NEVER_NS, HostSession
from flimcart_firmware.link.reports import log_changes, welcome
from flimcart_firmware.measuring.case import Cases
from flimcart_firmware.measuring.check_record import CheckRecord
from flimcart_firmware.measuring.instrument import Instrument
from flimcart_firmware.measuring.shots.acquisition import Acquisition
from flimcart_firmware.measuring.shots.gain_control import GainControl
from flimcart_firmware.measuring.shots.triggers import MissedTriggers
from flimcart_firmware.procedures.background import BackgroundCapture
from flimcart_firmware.procedures.check import CHECK_SHOTS, DyeCheckRun
from flimcart_firmware.procedures.commands import Commands
from flimcart_firmware.procedures.emission import Emission
from flimcart_firmware.procedures.scan import Scanner
from flimcart_firmware.service.store import Store
from flimcart_kernel import SHOTS_PER_POINT, Settings
from flimcart_protocol.codes import State
from flimcart_protocol.messages import (
    DOSE_WARNING_SHARE,
    MAX_SAMPLE_POINTS,
    Counters,
    Hello,
    Status,
    Welcome,
)

PASS_S = 0.01  # the longest wait in one pass
_ROUND_NS = 20_000_000  # the least time between two looks at the inputs, while points flow
_STATUS_PERIOD_NS = 250_000_000
_BACKGROUND_SPARE_S = 5.0
_HOUR_NS = 3600e9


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
        self._config = config
        self._hardware = hardware
        self._ports = ports
        self._now = hardware.now
        self._counters: defaultdict[str, int] = defaultdict(int)
        self._reported_ns = NEVER_NS
        self._toggled_ns = NEVER_NS
        self._news: tuple[object, ...] = ()
        self._logged: Status | None = None
        self._processing_us_mean = 0.0
        self._processing_us_max = 0.0
        self._gate_open = False
        self.dead_thread: str | None = None  # which one has died, and of what
        now = hardware.now
        self._uv_laser = LaserPoll("UV laser", hardware.uv_laser, now)
        self._aiming_laser = AimingPoll("aiming laser", hardware.aiming_laser, now)
        self.lasers = (self._uv_laser, self._aiming_laser)
        self.tap = VideoTap(hardware.camera, self._counters) if hardware.camera else None
        digitizer = hardware.digitizer
        limits = config.limits
        self.store = Store(Path(config.state_dir), digitizer.channels, settings)
        checks = CheckRecord(Path(config.state_dir), config.check.valid_h, now, worker)
        self._instrument = Instrument(hardware, self.store, checks, needs_check=not config.bench)
        self.cases = Cases(round(limits.background_h * _HOUR_NS))
        self._safety = Safety(_emission_limits(config, digitizer.shot_rate_hz), now())
        self._gain = GainControl(
            hardware.gain,
            config.acquisition.target_peak_v,
            limits.max_control_v,
            lambda: self._instrument.calibration,
            now,
        )
        self._missed = MissedTriggers(digitizer.shot_rate_hz, self._counters, gated=not config.bench)
        self._acquisition = Acquisition(digitizer, self._gain, self._missed, self._counters, now)
        self._timing = BeamTiming()
        self._host = HostSession(ports, now, self.status, self._welcome, self._file, self._connected)
        self._emission = Emission(
            hardware, self._safety, self._gain, self._acquisition, lambda: self._host.alive_ns
        )
        self._dose_record = DoseRecord(Path(config.state_dir), worker)
        self._dose = SpotDose(limits, digitizer.shot_rate_hz, self._dose_record.share)
        self._scanner = Scanner(self._emission, self._host, self._timing, self._counters)
        self._commands = Commands(
            hardware=hardware,
            safety=self._safety,
            lasers=self.lasers,
            host=self._host,
            worker=worker,
            instrument=self._instrument,
            cases=self.cases,
            emission=self._emission,
            capture=BackgroundCapture(self._emission, self._timing, worker, config.acquisition, settings),
            dye_check=DyeCheckRun(self._emission, self._instrument, worker, config.check),
            scanner=self._scanner,
            dose=self._dose,
        )

    def run_once(self) -> bool:
        """One pass, which sleeps only to wait for shots. During a scan there is one for each point.

        Most of a pass's cost is in waking code that has left the caches, so while points flow, all that is
        not a point's own work is done only on every third. Returns whether this was such a pass.
        """
        safety = self._safety
        try:
            self._acquisition.read(PASS_S)
        except OSError as error:
            safety.trip("hardware", self._now(), str(error))
            time.sleep(PASS_S)
        points_flow = bool(self._acquisition.points) and safety.state == State.SCANNING
        self._commands.advance()
        gate_is_fresh = points_flow and safety.emitting and self._now() - self._toggled_ns < _ROUND_NS
        rounds_are_due = not (gate_is_fresh and self._footswitch_down())
        if rounds_are_due:
            self._do_rounds()
        self._host.flush()
        return rounds_are_due

    def _footswitch_down(self) -> bool:
        """It is read on every pass, as no circuit acts on it."""
        try:
            return self._hardware.gate.switches().footswitch_down
        except OSError as error:
            self._safety.trip("hardware", self._now(), f"gate: {error}")
            return False

    def _do_rounds(self) -> None:
        for command, answer in self._host.commands():
            self._commands.handle(command, answer)
        self._guard()
        if self.tap:
            self._watch_video(self.tap)
        self._report()

    def shut_down(self) -> None:
        """Shut the gate for good, and tell the host."""
        self._safety.shut_down(self._now())
        self._guard()
        self._report()
        self._host.flush()

    def _guard(self) -> None:
        """Show the safety machine its inputs, and make the gate and the lasers follow it."""
        gate = self._hardware.gate
        safety = self._safety
        try:
            switches = gate.switches()
            now_ns = self._now()
            self._book_dose(now_ns)
            safety.step(now_ns, self._inputs(switches))
            lit = safety.emitting or safety.looking
            if lit:
                gate.toggle()
                self._toggled_ns = now_ns
            gate.enable(uv=safety.emitting, aiming=self._timing.lit(now_ns, lit), lamp=safety.active)
        except OSError as error:
            now_ns = self._now()
            safety.trip("hardware", now_ns, f"gate: {error}")
            with suppress(OSError):  # with no toggles it shuts anyway
                gate.enable(uv=False, aiming=False, lamp=False)
        if safety.emitting != self._gate_open:
            self._note_gate(now_ns)
        self._uv_laser.want(safety.armed)
        self._aiming_laser.want(safety.armed)

    def _inputs(self, switches: Switches) -> Inputs:
        uv_error = self._uv_laser.error
        aiming_error = self._aiming_laser.error
        laser_error = uv_error or aiming_error
        if uv_error and aiming_error:
            laser_error = f"{uv_error}; {aiming_error}"
        uv_state = self._uv_laser.state
        return Inputs(
            interlock_closed=switches.interlock_closed,
            footswitch_down=switches.footswitch_down,
            lasers=uv_state if uv_state == self._aiming_laser.state else "changing",
            laser_error=laser_error,
            host_ns=self._host.alive_ns,
            application_ns=self._host.application_ns,
            shot_ns=self._acquisition.last_shot_ns or NEVER_NS,
            tissue_ns=self._scanner.tissue_ns,
            dose_share=self._dose_share,
            video=self._timing.has_video and not self._timing.frozen,
            notices=self._hardware.notices if self._safety.state == State.WARM_UP else (),
            dead_thread=self.dead_thread,
        )

    def _note_gate(self, now_ns: int) -> None:
        """The gate has just opened or shut."""
        self._gate_open = self._safety.emitting
        self._book_dose(now_ns)
        if self._gate_open:
            self._missed.gate_opened(now_ns)
        else:
            # After a stall it shut by itself, so count every pulse that may have been due.
            self._missed.gate_shut(min(now_ns, self._toggled_ns + GATE_SHUT_NS))

    @property
    def _has_uv_limit(self) -> bool:
        on_standard = self._emission.on_standard and self._safety.active
        return not (self._config.bench or on_standard)

    @property
    def _dose_share(self) -> float:
        return self._dose.share if self._has_uv_limit else 0.0

    def _book_dose(self, now_ns: int) -> None:
        stray = self._safety.fault is not None and self._acquisition.shots_arriving
        self._dose.advance(now_ns, lit=self._has_uv_limit and (self._safety.emitting or stray))
        self._dose_record.keep(self._dose.share)

    def _watch_video(self, tap: VideoTap) -> None:
        now_ns = self._now()
        timing = self._timing
        aiming = self._aiming_laser
        sightings = tap.take()
        for sighting in sightings:
            beams = timing.see(now_ns, sighting)
            for beam in beams:
                self._host.send(beam)
            self._dose.see_frame(beams, sighting.tissue_motion)
        blinks = timing.advance(now_ns)
        if blinks:
            self._host.send(blinks)
        aiming.see(sightings, timing)
        tap.advice = timing.advice
        tap.searching = timing.may_be_in_view(now_ns) or aiming.watching

    @property
    def _emitting(self) -> bool:
        """Whether there may be light. The digitizer has the last word, since a gate may be stuck."""
        return (
            self._safety.emitting
            or self._safety.looking
            or self._gate_open
            or self._acquisition.shots_arriving
        )

    @property
    def _notices(self) -> tuple[str, ...]:
        notices = self._hardware.notices
        unproved = self._aiming_laser.notice
        if unproved:
            notices += (unproved,)
        if self._dose_share >= 1:
            notices += ("this spot has had its UV limit: move the probe",)
        elif self._dose_share >= DOSE_WARNING_SHARE and self._safety.emitting:
            notices += ("move the probe: this spot has had half of its UV limit",)
        loss = self.cases.current.background_loss
        if loss:
            notices += (f"take a new background: {loss}",)
        return notices

    def _report(self) -> None:
        """Send the status now and then, and at once if there is news."""
        now_ns = self._now()
        fault = self._safety.fault
        case = self.cases.current
        news = (
            self._emission.state,
            self._emitting,
            fault,
            case.scan,
            self._host.last_stop,
            case.background and case.background.report,
        )
        due = now_ns - self._reported_ns >= _STATUS_PERIOD_NS
        if due:
            self._processing_us_mean, self._processing_us_max = self._scanner.take_processing_us()
            self._reported_ns = now_ns
        if due or news != self._news:
            self._news = news
            status = self.status()
            self._host.send(status)
            log_changes(self._logged, status)
            self._logged = status

    def status(self) -> Status:
        store = self.store
        case = self.cases.current
        control_v = self._gain.control_v
        detectors = store.calibration.detectors if store.calibration else ()
        scan = self._scanner.progress(case.scan)
        model = self._instrument.model_for(scan)
        return Status(
            device_ns=self._now(),
            state=self._emission.state,
            emitting=self._emitting,
            fault=self._safety.fault,
            simulated=self._instrument.simulated,
            simulated_input=self._hardware.digitizer.simulated,
            case=case.identifier,
            interrupted_case=self.cases.interrupted,
            background=case.background.report if case.background else None,
            scan=scan,
            calibration_sha256=store.sha256.get("calibration"),
            model_sha256=store.sha256.get("model"),
            no_calls=scan.no_calls if scan and not scan.end else self._instrument.no_calls(),
            region_threshold=model.region_threshold if model else None,
            finding_rule=model.finding_rule if model else None,
            sites=tuple(store.model.sites) if store.model else (),
            control_v=control_v,
            gains=tuple(each.gain_at(volts) for each, volts in zip(detectors, control_v, strict=False)),
            video=self._timing.has_video,
            notices=self._notices,
            check=self._instrument.check,
            dose_share=self._dose_share,
            video_size=self.tap.size if self.tap else None,
            video_frozen=self._timing.frozen,
            video_delay_ns=self._timing.delay_ns,
            processing_us_mean=self._processing_us_mean,
            processing_us_max=self._processing_us_max,
            last_shot_device_ns=self._acquisition.last_shot_ns,
            last_stop=self._host.last_stop,
            counters=Counters(
                **self._counters,
                messages_dropped=sum(port.dropped for port in self._ports),
                damaged_input=sum(port.damaged for port in self._ports) + self._host.bad_messages,
            ),
        )

    def _connected(self, hello: Hello) -> None:
        if self._safety.active:  # only after a stall, and a new host must not inherit the last one's light
            self._safety.trip("host_lost", self._now())
        if hello.utc_s is not None and math.isfinite(hello.utc_s):
            self._instrument.checks.set_date(hello.utc_s)
        self.cases.connect(hello.case, host_numbers_scans=hello.numbers_scans)
        self.cases.drop_stale_background(self._now(), self.store.calibration)

    def _file(self, sha256: str) -> bytes:
        """The content of the file with this checksum. It is empty if no such file is in use."""
        for kind, content in tuple(self.store.contents.items()):  # an upload may change it meanwhile
            if self.store.sha256.get(kind) == sha256:
                return content
        background = self.cases.current.background
        return background.files.get(sha256, b"") if background else b""

    def _welcome(self, request: int) -> Welcome:
        return welcome(self._config, self._hardware, request, self.status())


def _emission_limits(config: BoxConfig, shot_rate_hz: float) -> EmissionLimits:
    shots = max(config.acquisition.background_shots, MAX_SAMPLE_POINTS * SHOTS_PER_POINT, CHECK_SHOTS)
    return EmissionLimits(
        warm_up_ns=round(config.limits.warm_up_s * 1e9),
        background_ns=round((shots / shot_rate_hz + _BACKGROUND_SPARE_S) * 1e9),
        scan_ns=round(config.limits.scan_s * 1e9),
        no_tissue_ns=round(config.limits.no_tissue_s * 1e9),
        idle_ns=round(config.limits.idle_s * 1e9),
    )
