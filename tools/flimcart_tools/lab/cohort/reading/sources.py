"""The kinds of scan that a cohort may list, behind one interface."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.errors import RecordingError
from flimcart.recording.reader import Recording, is_recording
from flimcart_kernel import Calibration, InputError, PointResults, Settings, Standing
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import features_of
from flimcart_tools.files.lab.results import read_lifetimes
from flimcart_tools.files.lab.scan import open_scan
from flimcart_tools.files.replaying import recorded_places
from flimcart_tools.files.tables.points_table import PointsTable
from flimcart_tools.lab.analysis.recorded.recording_analysis import RecordingAnalysis
from flimcart_tools.lab.analysis.recorded.standing import recorded_standing
from flimcart_tools.lab.analysis.scan_analysis import ScanAnalysis, matching_background
from flimcart_tools.lab.places.placing import PlaceFiles
from flimcart_tools.lab.trained_with import KERNEL


class Readings(NamedTuple):
    """A row for every point."""

    features_ns: Floats  # NaN where it is not ok
    light: Floats | None
    snr_db: Floats | None
    places_px: Floats | None = None  # a recording's


@dataclass(frozen=True, eq=False)
class Source:
    """A file that has been checked, but not yet run through the kernel. It is sent to a worker process."""

    numbers: NDArray[np.int64]  # of its points, as `flimcart analyze` gives them
    scans: NDArray[np.int64]  # that each point is in; 0 where that scan is not in use
    channels: int
    simulated: bool
    read: Callable[[Settings], Readings]
    contexts: frozenset[str]  # of the scans in use
    calibrations: frozenset[str] = frozenset()  # their fingerprints
    has_shape: bool = True
    caveats: tuple[str, ...] = ()
    cases: NDArray[np.int32] | None = None  # of a recording's points, from 1
    times_s: Floats | None = None  # for placing them. A recording places its own
    places_px: Floats | None = None
    still_camera: bool = False
    mm_per_px: dict[int, float] = field(default_factory=dict)  # by scan
    lifetimes_by: str = KERNEL
    sites: dict[int, str] = field(default_factory=dict)  # by scan, where the file itself names one
    is_tracked: bool = False  # whether reading it may track video, which a forked worker cannot
    why_untrusted: str | None = None  # of a lab scan. It may still train a model, which is then simulated

    @property
    def points(self) -> int:
        return len(self.numbers)


def open_source(
    path: Path,
    background: Path | None,
    place_files: PlaceFiles,
    calibration: Calibration | None,
    contexts: Collection[str],
    *,
    masked: bool = False,
) -> Source:
    """Checks a recording, a table of lifetimes or a lab scan against the other files of its row.

    Only scans of these `contexts` are in use. One that names no context is taken to be of theirs. `masked`
    says that the labels are a picture, so that places must be in pixels.
    """
    if is_recording(path):
        if background or calibration or place_files.paths:
            raise InputError(
                f"{path}: a recording has its own background, detectors and positions: leave those empty"
            )
        try:
            return _open_recording(path, contexts)
        except RecordingError as error:
            raise InputError(str(error)) from error
    table = read_lifetimes(path)
    if table:
        if background or calibration:
            raise InputError(f"{path}: it has no waveforms, and takes no background or detectors")
        if place_files.beam is not None and table.places_px is not None:
            raise InputError(f"{path}: it has places of its own: leave its positions empty")
        if masked or place_files.video:
            table.require_pixels()
        return _open_table(table, contexts)
    return _open_lab_scan(path, background, calibration, contexts)


def _open_lab_scan(
    path: Path, background: Path | None, calibration: Calibration | None, contexts: Collection[str]
) -> Source:
    with open_scan(path) as scan:
        if calibration is None:
            raise InputError(f"{path}: a lab scan needs detector1, detector2 and detector3")
        matching_background(scan, background, calibration)
        standing = Standing(simulated_input=scan.simulated, simulated_calibration=calibration.simulated)
        return Source(
            numbers=np.arange(scan.points),
            scans=np.ones(scan.points, np.int64),
            channels=scan.channels,
            simulated=scan.simulated or calibration.simulated,
            read=partial(_read_lab_scan, path, background, calibration),
            contexts=frozenset(contexts),
            calibrations=frozenset([calibration.fingerprint]),
            caveats=(f"cut short; {scan.lost_points} points were lost",) if scan.cut_short else (),
            times_s=scan.times_s,
            why_untrusted=standing.why_untrusted,
        )


def _read_lab_scan(
    path: Path,
    background: Path | None,
    calibration: Calibration,
    settings: Settings,
) -> Readings:
    with open_scan(path) as scan:
        blocks = ScanAnalysis(scan, background, calibration, settings).blocks()
        return _readings((block.points for block in blocks), None)


def _open_table(table: PointsTable, contexts: Collection[str]) -> Source:
    path = table.path
    scans = np.unique(table.scans).tolist()
    used = np.isin(table.contexts, ["", *contexts])
    named = set(table.contexts.tolist())
    if not used.any():
        raise InputError(
            f"{path}: no {' or '.join(contexts)} scan, only {', '.join(sorted(named))}: see --contexts"
        )
    usable = table.status == "ok"
    if not table.unlit.all():  # or else its intensities only fill the columns
        usable &= ~table.unlit
    lifetimes_ns = np.where(usable[:, None], table.lifetimes_ns, np.nan)
    ordinals = np.searchsorted(scans, table.scans) + 1
    sites = {scans.index(scan) + 1: names[0] for scan, names in table.sites.items() if len(names) == 1}
    caveats = [f"its {name} scans are left out" for name in sorted(named - {"", *contexts})]
    if len(sites) < len(table.sites):
        caveats.append("its own site column is not used where it names several sites in one scan")
    return Source(
        numbers=table.numbers,
        scans=np.where(used, ordinals, 0),
        channels=table.channels,
        simulated=table.simulated,
        read=partial(_read_table, lifetimes_ns, table.intensities, table.snr_db),
        contexts=frozenset(contexts if "" in named else named & set(contexts)),
        has_shape=False,
        caveats=tuple(caveats),
        times_s=table.times_s,
        places_px=table.places_px,
        mm_per_px={scans.index(scan) + 1: scale for scan, scale in table.mm_per_px.items()},
        lifetimes_by=table.lifetimes_by,
        sites=sites,
    )


def _read_table(
    lifetimes_ns: Floats, intensities: Floats | None, snr_db: Floats | None, _: Settings
) -> Readings:
    return Readings(features_of(lifetimes_ns), intensities, snr_db)


def _open_recording(path: Path, contexts: Collection[str]) -> Source:
    with Recording(path) as recording:
        analysis = RecordingAnalysis(recording)
        scans = analysis.scans.values()
        caveats = recording.flaws()
        used = [scan for scan in scans if scan.context in contexts and scan.points]
        if not used:
            held = ", ".join(map(str, scans))
            raise InputError(f"{path}: no {' or '.join(contexts)} scan, only {held}: see --contexts")
        doubts = {scan.ordinal: recorded_standing(scan.status, recording.info).why_untrusted for scan in used}
        if all(doubts.values()):
            raise InputError(f"{path}: {doubts[used[0].ordinal]}; a model may not learn from it or call it")
        caveats += [f"{scan} is left out: {doubts[scan.ordinal]}" for scan in used if doubts[scan.ordinal]]
        used = [scan for scan in used if not doubts[scan.ordinal]]
        case_numbers: dict[str, int] = {}
        cases = np.zeros(analysis.points, np.int32)
        ordinals = np.zeros(analysis.points, np.int64)
        for scan in used:
            if not (scan.status.background and recording.file(scan.status.background.tables_sha256)):
                raise InputError(
                    f"{path}: {scan} was saved without raw shots or tables, so it has no features"
                )
            cases[scan.rows] = case_numbers.setdefault(scan.status.case, len(case_numbers) + 1)
            ordinals[scan.rows] = scan.map  # a resumed scan is one with the scan that it carries on
    caveats += [f"{scan} is left out" for scan in scans if scan.context not in contexts]
    return Source(
        numbers=np.arange(analysis.points),
        scans=ordinals,
        channels=analysis.channels,
        simulated=analysis.simulated,
        read=partial(_read_recording, path),
        contexts=frozenset(scan.context for scan in used),
        calibrations=frozenset(filter(None, (scan.status.calibration_sha256 for scan in used))),
        caveats=tuple(caveats),
        cases=cases,
        is_tracked=True,
    )


def _read_recording(path: Path, settings: Settings) -> Readings:
    with Recording(path) as recording:
        analysis = RecordingAnalysis(recording, settings=lambda _: settings, calls=False)
        return _readings((block.points for block, _ in analysis.timed_blocks()), recorded_places(path))


def _readings(blocks: Iterable[PointResults], places_px: Floats | None) -> Readings:
    features_ns = []
    light = []
    snr_db = []
    for block in blocks:
        features_ns.append(block.features_ns)
        # These two are views, which would keep the whole of each block in memory.
        light.append(block.light.copy())
        snr_db.append(block.snr_db.copy())
    return Readings(np.concatenate(features_ns), np.concatenate(light), np.concatenate(snr_db), places_px)
