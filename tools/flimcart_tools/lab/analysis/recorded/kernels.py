"""The kernels for a recording's scans: those that the box had, or others built from what it saved."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from flimcart.recording.reader import Recording
from flimcart.recording.scans import RecordedScan
from flimcart_kernel import (
    CHAIN_REVISION,
    Calibration,
    InputError,
    Kernel,
    Model,
    Settings,
    Tables,
    build_tables,
    fit_reflection,
    measure_probe,
    why_no_calls,
)
from flimcart_kernel.detector_order import require_detector_order
from flimcart_tools.lab.analysis.recorded.arrivals import Arrivals
from flimcart_tools.lab.analysis.recorded.standing import recorded_standing
from flimcart_tools.lab.trained_with import KERNEL, other_calibration, other_lifetimes


@dataclass
class ScanKernels:
    """One scan's kernels. There are none if its tables or its model were not saved."""

    by_reflection: dict[bool, Kernel] = field(default_factory=dict)  # by whether that had been measured yet
    model: Model | None = None
    as_the_box: bool = False  # so that each point's recorded adaptation holds


class RecordedKernels:
    """`model`, `settings` and `calibration` replace the box's, as `RecordingAnalysis` describes."""

    def __init__(
        self,
        recording: Recording,
        arrivals: Arrivals,
        model: Model | None,
        settings: Callable[[Settings], Settings] | None,
        calibration: Calibration | None,
        *,
        calls: bool,
    ) -> None:
        self.caveats: list[str] = []
        self.models: dict[int, Model | None] = {}  # by the scan's map
        self._recording = recording
        self._arrivals = arrivals
        self._model = model
        self._settings = settings
        self._calibration = calibration
        self._calls = calls
        self._file = lru_cache(8)(recording.file)
        self._calibration_from = lru_cache(2)(Calibration.from_bytes)
        # The latest that were asked for.
        self._scan: RecordedScan | None = None
        self._kernels = ScanKernels()

    def of(self, scan: RecordedScan) -> ScanKernels:
        """Ask in the order of the scans, so that one which resumes another carries on its adaptation."""
        if scan is not self._scan:
            try:
                self._kernels = self._build(scan)
            except InputError as error:
                raise InputError(f"{self._recording.path}: {error}") from error
            self._scan = scan
        return self._kernels

    def calibration(self, scan: RecordedScan) -> Calibration | None:
        """The one that was given, or else the box's. None if that was not saved."""
        if self._calibration:
            given = len(self._calibration.detectors)
            channels = self._recording.info.channels
            if given != channels:
                raise InputError(f"it has {channels} channels, but {given} detectors were given")
            return self._calibration
        content = self._file(scan.status.calibration_sha256)
        return self._calibration_from(content) if content else None

    def _build(self, scan: RecordedScan) -> ScanKernels:
        status = scan.status
        content = self._file(status.background.tables_sha256) if status.background else None
        if not content:
            return ScanKernels()
        recorded = Tables.from_bytes(content)
        settings = self._settings(recorded.settings) if self._settings else recorded.settings
        rebuilt = settings != recorded.settings or self._calibration is not None
        if rebuilt:
            own = self._rebuilt(scan, recorded, settings)
            tables = {False: own, True: own}
        else:
            tables = _recorded_tables(recorded, scan)
        needs_boxs_model = self._calls and not self._model and status.model_sha256
        if needs_boxs_model and not self._file(status.model_sha256):
            return ScanKernels()
        model = self._model_for(scan, settings) if self._calls else None
        self.models[scan.map] = model

        if self._resumes_latest(scan, model):
            kernel = self._kernels.by_reflection[False]
        else:
            kernel = Kernel(tables[False], model, status.simulated_input, context=scan.context)
        same_chain = self._recording.info.chain_revision == CHAIN_REVISION
        return ScanKernels(
            by_reflection={measured: kernel.with_tables(each) for measured, each in tables.items()},
            model=model,
            as_the_box=same_chain and not rebuilt and self._calls_as_the_box(scan),
        )

    def _resumes_latest(self, scan: RecordedScan, model: Model | None) -> bool:
        latest = self._kernels
        same_map = self._scan is not None and self._scan.map == scan.map
        return same_map and bool(latest.by_reflection) and _same(latest.model, model)

    def _calls_as_the_box(self, scan: RecordedScan) -> bool:
        if not self._model:
            return True
        return not _boxs_reason_for_no_calls(scan) and _same(self._model, self._boxs_model(scan))

    def _boxs_model(self, scan: RecordedScan) -> Model | None:
        content = self._file(scan.status.model_sha256)
        return Model.from_bytes(content) if content else None

    def _model_for(self, scan: RecordedScan, settings: Settings) -> Model | None:
        """The model that calls this scan, or None. Notes what the user should know of that."""
        status = scan.status
        model = self._model or self._boxs_model(scan)
        why = self._why_no_calls(scan, model, settings)
        if why:
            self._note(f"scan {scan.ordinal} gives no calls: {why}")
        if why or not model:
            return None
        in_use = self._calibration.fingerprint if self._calibration else status.calibration_sha256
        self._note(other_calibration(model, in_use))
        self._note(other_lifetimes(model, KERNEL))
        return model.for_site(status.scan.site if status.scan else None)

    def _why_no_calls(self, scan: RecordedScan, model: Model | None, settings: Settings) -> str | None:
        if not self._model:
            boxs_reason = _boxs_reason_for_no_calls(scan)
            if boxs_reason:
                return boxs_reason
            if model and model.settings.features() != settings.features():
                return "the box's model was trained with other settings; see --model"
        if not model:
            return None
        standing = recorded_standing(scan.status, self._recording.info, self._calibration)
        return standing.why_untrusted or why_no_calls(model, scan.status.simulated_input, scan.context)

    def _note(self, caveat: str | None) -> None:
        if caveat and caveat not in self.caveats:
            self.caveats.append(caveat)

    def _rebuilt(self, scan: RecordedScan, recorded: Tables, settings: Settings) -> Tables:
        """Tables from the recorded background, as the box would have built them with these settings."""
        background = scan.status.background
        shots = self._file(background.shots_sha256) if background else None
        if not (background and shots):
            raise InputError("its background's shots were not saved, so only the box's settings can be used")
        calibration = self.calibration(scan)
        if not calibration:
            raise InputError("the box's calibration was not saved: give it with --calibration")
        sampling = recorded.sampling
        counts = np.frombuffer(shots, "<i2").reshape(len(recorded.channels), -1, sampling.record_samples)
        probe = measure_probe(counts, background.control_v, sampling, calibration)
        on_tissue = self._arrivals.first_good_shots(scan)
        if on_tissue and self._calibration:
            require_detector_order(calibration, sampling, probe, *on_tissue)
        tables = build_tables(calibration, sampling, probe, settings)
        return fit_reflection(tables, *on_tissue) if on_tissue else tables


def _recorded_tables(first: Tables, scan: RecordedScan) -> dict[bool, Tables]:
    """The box's tables before it had measured the reflection and, if it did, after."""
    if scan.reflection is None:
        return {False: first}
    channels = zip(first.channels, scan.reflection.delay_q8, scan.reflection.gain_q30, strict=True)
    measured = tuple(replace(each, echo_delay_q8=delay, echo_gain_q30=gain) for each, delay, gain in channels)
    return {False: first, True: replace(first, channels=measured)}


def _boxs_reason_for_no_calls(scan: RecordedScan) -> str | None:
    return scan.status.scan.no_calls if scan.status.scan else None


def _same(model: Model | None, other: Model | None) -> bool:
    if model is None or other is None:
        return model is other
    return model.to_bytes() == other.to_bytes()
