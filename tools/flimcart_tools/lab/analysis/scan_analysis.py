"""A lab scan through the box's kernel.

A box learns its probe as a case goes. Here the whole scan is at hand, so a survey of points from all along it
stands in: with the background, it gives the pulse's place, the detectors' order and the reflection.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_findings import Rule
from flimcart_kernel import (
    Calibration,
    InputError,
    Kernel,
    Model,
    Probe,
    ProbeError,
    Settings,
    Standing,
    build_tables,
    fit_reflection,
    measure_probe,
    probe_from_tissue,
    why_no_calls,
)
from flimcart_kernel.arrays import Floats
from flimcart_kernel.detector_order import require_detector_order
from flimcart_kernel.instrument.probe import require_same_probe
from flimcart_tools.files.lab.background import LabBackground, read_background
from flimcart_tools.files.lab.scan import LabScan, ScanBlock
from flimcart_tools.files.lab.volts import VOLTS_PER_COUNT
from flimcart_tools.lab.analysis.blocks import (
    INCOMPLETE,
    NAN_SAMPLES,
    STATUS_NAMES,
    AnalyzedBlock,
    Identities,
    Shots,
    WaveformAnalysis,
    rule_in,
)
from flimcart_tools.lab.places.placing import Placed, PlaceFiles
from flimcart_tools.lab.trained_with import KERNEL, no_site, other_calibration, other_lifetimes

_SURVEY_PLACES = 32
_SURVEY_POINTS = 12  # at each place
_USUAL_BACKGROUND_GAIN = 50  # for an older background, which does not say
_BRIGHT_QUANTILE = 0.95  # a point with half the light of this one is on tissue


class ScanAnalysis(WaveformAnalysis):
    """Works a lab scan's points out from their shots, and calls them if there is a model.

    Raises `InputError` if the scan, its background and the calibration do not belong together.
    """

    def __init__(
        self,
        scan: LabScan,
        background_path: Path | None,
        calibration: Calibration,
        settings: Settings,
        model: Model | None = None,
        context: str = "cavity",
        place_files: PlaceFiles | None = None,
    ) -> None:
        self.scan = scan
        self.calibration = calibration
        self.points = scan.points
        self.channels = scan.channels
        self.simulated = scan.simulated or calibration.simulated
        self._context = context
        self._place_files = place_files or PlaceFiles()
        self._no_calls = None
        if model:
            standing = Standing(simulated_input=scan.simulated, simulated_calibration=calibration.simulated)
            self._no_calls = why_no_calls(model, scan.simulated, context) or standing.why_untrusted
        self._model = None if self._no_calls else model

        background = matching_background(scan, background_path, calibration)
        shots, control_v = _survey(scan)
        try:
            self.probe = _probe(scan, background, calibration, shots)
            require_detector_order(calibration, scan.sampling, self.probe, shots, control_v)
            tables = build_tables(calibration, scan.sampling, self.probe, settings)
        except ProbeError as error:
            raise InputError(f"{background_path or scan.path}: {error}") from error
        except InputError as error:
            raise InputError(f"{scan.path}: {error}") from error
        tables = fit_reflection(tables, shots, control_v)
        self.kernel = Kernel(tables, self._model, scan.simulated, context=context)

    def blocks(self) -> Iterator[AnalyzedBlock]:
        return map(self._analyze, self.scan.blocks())

    def timed_blocks(self) -> Iterator[tuple[AnalyzedBlock, Floats]]:
        times_s = self.scan.times_s
        return ((block, times_s[block.rows]) for block in self.blocks())

    def identities(self) -> Identities:
        scans = np.broadcast_to(1, self.points)
        contexts = np.broadcast_to(self._context, self.points)
        return Identities(np.arange(self.points), scans, contexts)

    def placed(self) -> Placed | None:
        return self._placed

    def has_places(self) -> bool:
        return self._place_files.gives_places()

    def rule(self, scan: int) -> Rule:
        return rule_in(self._model)

    def is_cut_short(self, scan: int) -> bool:
        return self.scan.cut_short

    def one_point(self, point: int) -> Shots:
        return self._shots(self.scan.read(point, 1))

    def caveats(self) -> Iterator[str]:
        yield from self.scan.caveats()
        if self._no_calls:
            yield self._no_calls
        if self._model:
            doubts = (
                other_calibration(self._model, self.calibration.fingerprint),
                other_lifetimes(self._model, KERNEL),
                no_site(self._model),
            )
            yield from filter(None, doubts)
        if self._placed:
            yield from self._placed.notes

    @cached_property
    def _placed(self) -> Placed | None:
        return self._place_files.place(self.scan.times_s)

    def _analyze(self, block: ScanBlock) -> AnalyzedBlock:
        points = self.kernel.process_many(block.shots, block.control_v)
        points.snr_db[block.incomplete | block.not_finite] = np.nan
        status = STATUS_NAMES[points.status]
        status[block.incomplete] = INCOMPLETE
        status[block.not_finite] = NAN_SAMPLES
        every_row = list(range(len(status)))
        return AnalyzedBlock(block.first_point, status, points, shots=((every_row, self._shots(block)),))

    def _shots(self, block: ScanBlock) -> Shots:
        return Shots(self.kernel, self.calibration, block.shots, block.control_v)


def matching_background(scan: LabScan, path: Path | None, calibration: Calibration) -> LabBackground | None:
    """Read the background, and refuse it or the detectors if they do not go with the scan."""
    if len(calibration.detectors) != scan.channels:
        raise InputError(
            f"{scan.path}: it has {scan.channels} channels, "
            f"but {len(calibration.detectors)} detectors were given"
        )
    if path is None:
        return None
    background = read_background(path)
    channels, _, samples = background.shots.shape
    if (channels, samples) != (scan.channels, scan.sampling.record_samples):
        raise InputError(
            f"{path}: it has {channels} channels of {samples} samples, but {scan.path} has "
            f"{scan.channels} of {scan.sampling.record_samples}; give the background of that case"
        )
    if background.sample_ns not in (None, scan.sampling.sample_ns):
        raise InputError(
            f"{path}: its samples are {background.sample_ns:g} ns apart, but those of {scan.path} are "
            f"{scan.sampling.sample_ns:g} ns; give the background of that case"
        )
    return background


def _survey(scan: LabScan) -> tuple[NDArray[np.int16], Floats]:
    """The shots and control voltages of points from all along the scan."""
    firsts = range(0, scan.points, max(_SURVEY_POINTS, scan.points // _SURVEY_PLACES))
    blocks = [scan.read(first, min(_SURVEY_POINTS, scan.points - first)) for first in firsts]
    shots = np.concatenate([block.shots for block in blocks])
    control_v = np.concatenate([block.control_v for block in blocks])
    return shots, control_v


def _probe(
    scan: LabScan, background: LabBackground | None, calibration: Calibration, shots: NDArray[np.int16]
) -> Probe:
    """The probe's own light and the pulse's place: from the background, or else from the tissue alone."""
    means = shots.mean(axis=2)
    dimmest_channel = np.ptp(means, axis=2).min(axis=1)
    on_tissue = dimmest_channel >= np.quantile(dimmest_channel, _BRIGHT_QUANTILE) / 2
    on_tissue_v = means[on_tissue].mean(axis=0) * VOLTS_PER_COUNT
    if background is None:
        return probe_from_tissue(on_tissue_v, scan.sampling)
    control_v = background.control_v
    if control_v is None:
        control_v = np.array([each.control_v_for(_USUAL_BACKGROUND_GAIN) for each in calibration.detectors])
    probe = measure_probe(background.shots, control_v, scan.sampling, calibration, on_tissue_v)
    require_same_probe(probe, on_tissue_v, scan.sampling)
    return probe
