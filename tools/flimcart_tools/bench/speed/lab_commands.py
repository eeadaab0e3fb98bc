"""What `analyze`, `train` and `label` cost as whole commands, with Python's start and every import."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir
from functools import partial
from pathlib import Path

from flimcart_kernel import InputError
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.speed import inputs
from flimcart_tools.bench.speed.figures import Figure, Row
from flimcart_tools.bench.speed.inputs import Cohort, Given
from flimcart_tools.bench.speed.processes import Usage, in_own_process, quickest, run_flimcart, run_python

_PANDAS = "import pandas, sys; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2], index=False)"
_NPTDMS = "import nptdms, sys; nptdms.TdmsFile.read(sys.argv[1])"


def measure_table(given: Given, scratch: Path) -> Iterator[Figure]:
    """`analyze` on a points table, against pandas reading and writing that table."""
    if given.table:
        table = given.table
        model = given.model
    else:
        table = scratch / "table.csv"
        model = DEMO_MODEL_PATH
        in_own_process(inputs.simulate_table, table)
    rows, has_places = in_own_process(_rows_and_places, table)
    ours, peer = quickest(
        partial(_analyze, table, scratch, _scoring(model, has_places=has_places)),
        partial(run_python, _PANDAS, table, scratch / "copy.csv"),
    )
    times = f"{ours.cpu_s:.2f} s, {peer.cpu_s:.2f} s; {rows} rows, {_work(model, has_places=has_places)}"
    yield Figure(Row.TABLE_TIME, ours.cpu_s / peer.cpu_s, times)
    yield Figure(
        Row.TABLE_MEMORY, ours.peak_mb / peer.peak_mb, f"{ours.peak_mb:.0f} MB, {peer.peak_mb:.0f} MB"
    )


def measure_lab_scan(given: Given, scratch: Path) -> Iterator[Figure]:
    """`analyze` on a lab scan, against npTDMS reading that scan."""
    if given.lab_scan:
        files = given.lab_scan
        model = given.model
    else:
        files = inputs.simulate_lab_scan(scratch / "patient")
        model = DEMO_MODEL_PATH
    options = [f"--detectors={path}" for path in files.detectors]
    if files.background:
        options.append(f"--background={files.background}")
    if files.positions:
        options.append(f"--positions={files.positions}")
    has_places = files.positions is not None
    options += _scoring(model, has_places=has_places)
    ours, peer = quickest(
        partial(_analyze, files.scan, scratch, options), partial(run_python, _NPTDMS, files.scan)
    )
    times = f"{ours.cpu_s:.2f} s, {peer.cpu_s:.2f} s; {_work(model, has_places=has_places)}"
    yield Figure(Row.LAB_SCAN, ours.cpu_s / peer.cpu_s, times)


def measure_train(given: Given, scratch: Path) -> Iterator[Figure]:
    """`train` on a large cohort, against a small one."""
    small_cohort, large_cohort = given.cohorts or (
        inputs.simulate_cohort(scratch / "small", inputs.SMALL_COHORT),
        inputs.simulate_cohort(scratch / "large", inputs.LARGE_COHORT),
    )
    # The large one first, so that any compiling of libraries counts against the ratio and not for it.
    large = _train(large_cohort, scratch / "large.flimmodel")
    small = _train(small_cohort, scratch / "small.flimmodel")
    yield Figure(Row.TRAIN, large.cpu_s / small.cpu_s, f"{large.cpu_s:.1f} s, {small.cpu_s:.1f} s")


def measure_recording(given: Given, scratch: Path) -> Iterator[Figure]:
    """`analyze` and `label` on a recording, against the time that its scans took."""
    recording = given.recording or scratch / "case.flimrec"
    if not given.recording:
        in_own_process(inputs.simulate_recording, recording)
    length_s = in_own_process(_scanned_s, recording)
    frame = scratch / "frame.png"
    run_flimcart("label", recording, f"--export={frame}")
    in_own_process(inputs.paint_healthy, frame)
    analyzing, exporting, labelling = quickest(
        partial(_analyze, recording, scratch, []),
        partial(_run_afresh, scratch, "label", recording, "--export=frame.png"),
        partial(_run_afresh, scratch, "label", recording, f"--painted={frame}", "--out=labels.csv"),
    )
    costs_s = {
        Row.RECORDING_ANALYZE: analyzing.cpu_s,
        Row.RECORDING_LABEL: max(exporting.cpu_s, labelling.cpu_s),
    }
    for row, cpu_s in costs_s.items():
        yield Figure(row, cpu_s / length_s, f"{cpu_s:.2f} s, {length_s:.0f} s")


def _scoring(model: Path | None, *, has_places: bool) -> list[str]:
    """The options for calls and findings, as far as the input can have those."""
    if model is None:
        return []
    if not has_places:
        return [f"--model={model}"]
    return [f"--model={model}", "--regions=regions.json"]


def _work(model: Path | None, *, has_places: bool) -> str:
    """What `_scoring` asks for, in words."""
    if model is None:
        return "no calls"
    return "with regions" if has_places else "no regions"


def _analyze(scan: Path, scratch: Path, options: Sequence[str]) -> Usage:
    return _run_afresh(scratch, "analyze", scan, "--csv=points.csv", *options)


def _run_afresh(scratch: Path, *arguments: str | Path) -> Usage:
    """Runs a command in an empty folder, so that it finds no earlier result to check and replace."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder, chdir(folder):
        return run_flimcart(*arguments)


def _train(cohort: Cohort, out: Path) -> Usage:
    options = [f"--out={out}", "--jobs=1"]  # so that no worker's time goes uncounted
    if cohort.classes:
        options.append(f"--classes={cohort.classes}")
    return run_flimcart("train", cohort.listing, *options)


def _rows_and_places(table: Path) -> tuple[int, bool]:
    """A points table's number of rows, and whether they have places."""
    from flimcart_tools.files.tables.points_table import read_points_table

    read = read_points_table(table)
    return read.points, read.places_px is not None


def _scanned_s(recording: Path) -> float:
    """The time from each scan's first point to its last, summed.

    Raises InputError for a recording with no map, whose video the commands would track instead.
    """
    import flimcart
    from flimcart.playback.stored_case import stored_case
    from flimcart.recording.scans import recorded_scans
    from flimcart_protocol.messages import Measurement

    scanned_ns = 0
    before = None
    with flimcart.Recording(recording) as opened:
        if not opened.frames_host_ns or stored_case(opened, recorded_scans(opened)) is None:
            raise InputError(
                f"{recording}: it does not hold both video and its own map: record one in the viewer"
            )
        for point, _ in opened.messages(Measurement):
            assert isinstance(point, Measurement)
            # A box that has restarted uses its scans' numbers again.
            if before and point.scan == before.scan and point.index > before.index:
                scanned_ns += point.device_ns - before.device_ns
            before = point
    if scanned_ns <= 0:
        raise InputError(f"{recording}: it holds no scan to time")
    return scanned_ns / 1e9
