"""Which procedure a host's command starts, and what must hold before it may."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace

from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.lasers.dose.spot_dose import SpotDose
from flimcart_firmware.lasers.laser_poll import LaserPoll
from flimcart_firmware.lasers.safety import Safety
from flimcart_firmware.link.host_session import Answer, HostSession, Refusal
from flimcart_firmware.measuring.case import Adapted, Cases
from flimcart_firmware.measuring.instrument import Instrument
from flimcart_firmware.measuring.point_reader import PointReader
from flimcart_firmware.procedures import upkeep
from flimcart_firmware.procedures.background import BackgroundCapture
from flimcart_firmware.procedures.check import DyeCheckRun
from flimcart_firmware.procedures.emission import Emission
from flimcart_firmware.procedures.sample import sample
from flimcart_firmware.procedures.scan import Scanner, next_scan
from flimcart_firmware.procedures.steps import Agenda, Steps
from flimcart_kernel import Calibration, Kernel
from flimcart_protocol import messages
from flimcart_protocol.codes import Ending, State, Step
from flimcart_protocol.messages import Command, Fault

_MAX_WAITING = 64


@dataclass
class Commands:
    hardware: Hardware
    safety: Safety
    lasers: Sequence[LaserPoll]
    host: HostSession
    worker: Executor
    instrument: Instrument
    cases: Cases
    emission: Emission
    capture: BackgroundCapture
    dye_check: DyeCheckRun
    scanner: Scanner
    dose: SpotDose

    def __post_init__(self) -> None:
        self._agenda = Agenda(self._hardware_failed)

    def handle(self, command: Command, answer: Answer) -> None:
        """Begin a command, queue it or refuse it. A stop puts the light out here, whatever is under way."""
        if isinstance(command, messages.StreamWaveforms):
            self.host.waveforms_every = max(0, command.every)
            return answer(None)
        if isinstance(command, messages.ResetFault) and self.safety.fault is None:
            return answer(None)
        if isinstance(command, messages.STOPPING):
            self.emission.stop(Ending.STOPPED)
            if len(self._agenda) >= _MAX_WAITING:
                return answer(None)  # the light is out, and only the wait for the last point is cut short
        elif len(self._agenda) >= (_MAX_WAITING if isinstance(command, messages.ResetFault) else 1):
            return answer(Refusal("busy", f"the cart is busy ({self.emission.state})", Step.STOP))
        return self._agenda.add(self._steps(command, answer, self.safety.fault), answer)

    def advance(self) -> None:
        """Take the next step of the procedure that is under way."""
        if not self._agenda.advance():
            self._drop_stale_background()

    def _steps(self, command: Command, answer: Answer, fault_seen: Fault | None) -> Steps[None]:
        self._drop_stale_background()
        match command:
            case messages.Goodbye():
                self.cases.current.left_in_order = True
            case messages.NewCase():
                self.cases.begin()
            case messages.ProbeMoved():
                self.dose.probe_moved()
            case messages.CaptureBackground():
                yield from self.capture.run(self.cases, self._require_calibrated())
            case messages.StartScan():
                yield from self._scan(command, answer)
            case messages.Check():
                self._require_calibrated()
                yield from self.dye_check.run(self.cases.current, command.dye_ns)
            case messages.Sample():
                yield from sample(self.emission, command, self.host.send)
            case messages.ResetFault():
                # One that has waited its turn must not clear a fault that nobody has seen.
                if self.safety.fault is fault_seen:
                    yield from upkeep.reset_fault(self.safety, self.hardware, self.lasers, self.emission.gain)
                if self.safety.state != State.READY:
                    raise self.emission.interruption()
            case messages.Upload():
                try:
                    yield from upkeep.upload(self.instrument.store, self.worker, command)
                finally:
                    self._drop_stale_background()

    def _scan(self, command: messages.StartScan, answer: Answer) -> Steps[None]:
        self._require_calibrated()
        case = self.cases.current
        instrument = self.instrument
        background = case.require_background()
        scan = next_scan(case, command)
        stored = instrument.store.model
        site = stored.site_named(scan.site) if stored else None
        scan = replace(scan, no_calls=instrument.no_calls(scan.context), site=site)
        model = None if scan.no_calls else instrument.model_for(scan)
        # The last scan may have been on another cart, and then this box's adaptation is not of its map.
        resumes_own = scan.resumes and case.scan and case.scan.number == scan.number - 1
        if resumes_own and case.adapted and case.adapted.model is model:
            kernel = case.adapted.kernel.with_tables(background.tables)
        else:
            kernel = Kernel(background.tables, model, self.hardware.digitizer.simulated, context=scan.context)
        reader = PointReader(
            background, kernel, self.emission.gain, self.worker, scan.number, simulated=instrument.simulated
        )

        def began() -> None:  # a start that fails leaves the last scan as the one to resume
            case.adapted = Adapted(model, kernel)
            answer(None)

        yield from self.scanner.run(case, scan, reader, began)

    def _require_calibrated(self) -> Calibration:
        self.emission.require_ready()
        calibration = self.instrument.calibration
        if calibration is None:
            raise Refusal("no_calibration", self.instrument.why_uncalibrated())
        return calibration

    def _drop_stale_background(self) -> None:
        self.cases.drop_stale_background(self.hardware.now(), self.instrument.store.calibration)

    def _hardware_failed(self, error: OSError) -> Refusal:
        self.safety.trip("hardware", self.hardware.now(), str(error))
        return self.emission.interruption()
