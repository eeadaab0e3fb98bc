"""The kernels for a recording's scans: those that the box had, or others built from what it saved."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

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
from flimcart_kernel.arrays import Floats
from flimcart_kernel.detector_order import require_detector_order
from flimcart_tools.lab.analysis.recorded.standing import recorded_standing
from flimcart_tools.lab.trained_with import KERNEL, other_calibration, other_lifetimes

FirstShots = Callable[[RecordedScan], tuple[NDArray[np.int16], Floats] | None]


@dataclass
class ScanKernels:
    """`by_reflection` has a kernel for before and after it was measured, unless something was not saved."""

    by_reflection: dict[bool, Kernel] = field(default_factory=dict)
    model: Model | None = None
    as_the_box: bool = False  # so that each point's recorded adaptation holds


class RecordedKernels:
    """`first_shots` gives a scan's first good points, to measure the reflection on."""

    def __init__(
        self,
        recording: Recording,
        model: Model | None,
        settings: Callable[[Settings], Settings] | None,
        calibration: Calibration | None,
        calls: bool,
        first_shots: FirstShots,
    ) -> None:
        self.caveats: dict[str, None] = {}
        self.models: dict[int, Model | None] = {}  # by map
        self._recording = recording
        self._file = lru_cache(8)(recording.file)
        self._first_shots = first_shots
        self._model = model
        self._settings = settings
        self._calibration = calibration
        self._calls = calls
        self._calibration_from = lru_cache(2)(Calibration.from_bytes)
        self._scan: RecordedScan | None = None
        self._kernels = ScanKernels()

    def of(self, scan: RecordedScan) -> ScanKernels:
        """Ask in the order of the scans, so that one which resumes another carries on its adaptation."""
        if scan is not self._scan:
            try:
                self._kernels, self._scan = self._build(scan), scan
            except InputError as error:
                raise InputError(f"{self._recording.path}: {error}") from error
        return self._kernels

    def calibration(self, scan: RecordedScan) -> Calibration | None:
        if self._calibration:
            given = len(self._calibration.detectors)
            channels = self._recording.info.channels
            if given != channels:
                raise InputError(f"it has {channels} channels, but {given} detectors were given")
            return self._calibration
        return (
            self._calibration_from(content)
            if (content := self._file(scan.status.calibration_sha256))
            else None
        )

    def _build(self, scan: RecordedScan) -> ScanKernels:
        background = scan.status.background
        status = scan.status
        if not (background and (content := self._file(background.tables_sha256))):
            return ScanKernels()
        recorded = Tables.from_bytes(content)
        settings = self._settings(recorded.settings) if self._settings else recorded.settings
        rebuilt = settings != recorded.settings or self._calibration is not None
        if rebuilt:
            tables = dict.fromkeys((False, True), self._rebuilt(scan, recorded, settings))
        else:
            tables = {False: recorded} | _with_reflection(recorded, scan)
        if self._calls and not self._model and status.model_sha256 and not self._file(status.model_sha256):
            return ScanKernels()
        model = self._model_for(scan, settings) if self._calls else None
        self.models[scan.map] = model

        before = self._kernels
        if self._scan and self._scan.map == scan.map and _same(before.model, model) and before.by_reflection:
            kernel = before.by_reflection[False]
        else:
            kernel = Kernel(tables[False], model, status.simulated_input, context=scan.context)
        boxs_model = not self._model or (not _no_calls(scan) and _same(self._model, self._boxs_model(scan)))
        as_the_box = boxs_model and not rebuilt and self._recording.info.chain_revision == CHAIN_REVISION
        return ScanKernels({key: kernel.with_tables(each) for key, each in tables.items()}, model, as_the_box)

    def _boxs_model(self, scan: RecordedScan) -> Model | None:
        return Model.from_bytes(content) if (content := self._file(scan.status.model_sha256)) else None

    def _model_for(self, scan: RecordedScan, settings: Settings) -> Model | None:
        status = scan.status
        model = self._model
        why = None
        if not model:
            model = self._boxs_model(scan)
            why = _no_calls(scan)
            if not why and model and model.settings.features() != settings.features():
                why = "the box's model was trained with other settings; see --model"
        if model and not why:
            standing = recorded_standing(status, self._recording.info.chain_revision, self._calibration)
            why = standing.why_untrusted or why_no_calls(model, status.simulated_input, scan.context)
        if model and not why:
            in_use = self._calibration.fingerprint if self._calibration else status.calibration_sha256
            if other := other_calibration(model, in_use):
                self.caveats[other] = None
            if other := other_lifetimes(model, KERNEL):
                self.caveats[other] = None
        if why:
            self.caveats[f"scan {scan.ordinal} gives no calls: {why}"] = None
        return None if why or not model else model.for_site(status.scan.site if status.scan else None)

    def _rebuilt(self, scan: RecordedScan, recorded: Tables, settings: Settings) -> Tables:
        background = scan.status.background
        sampling = recorded.sampling
        if not (background and (shots := self._file(background.shots_sha256))):
            raise InputError("its background's shots were not saved, so only the box's settings can be used")
        calibration = self.calibration(scan)
        if not calibration:
            raise InputError("the box's calibration was not saved: give it with --calibration")
        counts = np.frombuffer(shots, "<i2").reshape(len(recorded.channels), -1, sampling.record_samples)
        probe = measure_probe(counts, background.control_v, sampling, calibration)
        first = self._first_shots(scan)
        if first and self._calibration:
            require_detector_order(calibration, sampling, probe, *first)
        tables = build_tables(calibration, sampling, probe, settings)
        return fit_reflection(tables, *first) if first else tables


def _with_reflection(tables: Tables, scan: RecordedScan) -> dict[bool, Tables]:
    if scan.reflection is None:
        return {}
    channels = zip(tables.channels, scan.reflection.delay_q8, scan.reflection.gain_q30, strict=True)
    measured = (replace(each, echo_delay_q8=delay, echo_gain_q30=gain) for each, delay, gain in channels)
    return {True: replace(tables, channels=tuple(measured))}


def _no_calls(scan: RecordedScan) -> str | None:
    return scan.status.scan.no_calls if scan.status.scan else None


def _same(model: Model | None, other: Model | None) -> bool:
    return (model and model.to_bytes()) == (other and other.to_bytes())
