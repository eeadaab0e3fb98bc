"""What `analyze`, `train` and `label` cost as whole commands, with Python's start and every import."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from flimcart_kernel import InputError
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.speed import inputs
from flimcart_tools.bench.speed.figures import Figure, Row
from flimcart_tools.bench.speed.inputs import Cohort, Given
from flimcart_tools.bench.speed.processes import Usage, in_own_process, run_flimcart, run_python

_PANDAS = "import pandas, sys; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2], index=False)"
_NPTDMS = "import nptdms, sys; nptdms.TdmsFile.read(sys.argv[1])"


def measure_table(given: Given, scratch: Path) -> Iterator[Figure]:
    """`analyze` on a points table, against pandas reading and writing that table."""
    if not find_spec("pandas"):
        raise InputError("a table is timed against pandas, which is not installed: pip install pandas")
    if given.table:
        table = given.table
        model = given.model
    else:
        table = scratch / "table.csv"
        model = DEMO_MODEL_PATH
        in_own_process(inputs.simulate_table, table)
    peer = run_python(_PANDAS, table, scratch / "copy.csv")
    ours = _analyze(table, model, scratch)
    yield Figure(Row.TABLE_TIME, ours.cpu_s / peer.cpu_s, f"{ours.cpu_s:.2f} s, {peer.cpu_s:.2f} s")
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
    ours = _analyze(files.scan, model, scratch, *options)  # first, so that the peer finds the file cached
    peer = run_python(_NPTDMS, files.scan)
    yield Figure(Row.LAB_SCAN, ours.cpu_s / peer.cpu_s, f"{ours.cpu_s:.2f} s, {peer.cpu_s:.2f} s")


def measure_train(given: Given, scratch: Path) -> Iterator[Figure]:
    """`train` on a large cohort, against a small one."""
    small_cohort, large_cohort = given.cohorts or (
        inputs.simulate_cohort(scratch / "small", inputs.SMALL_COHORT),
        inputs.simulate_cohort(scratch / "large", inputs.LARGE_COHORT),
    )
    small = _train(small_cohort, scratch / "small.flimmodel")
    large = _train(large_cohort, scratch / "large.flimmodel")
    yield Figure(Row.TRAIN, large.cpu_s / small.cpu_s, f"{large.cpu_s:.1f} s, {small.cpu_s:.1f} s")


def measure_recording(given: Given, scratch: Path) -> Iterator[Figure]:
    """`analyze` and `label` on a recording, against the time that its scans took."""
    recording = given.recording or scratch / "case.flimrec"
    if not given.recording:
        in_own_process(inputs.simulate_recording, recording)
    length_s = in_own_process(_scanned_s, recording)
    costs = {
        Row.RECORDING_ANALYZE: _analyze(recording, None, scratch),
        Row.RECORDING_LABEL: _label(recording, scratch),
    }
    for row, used in costs.items():
        yield Figure(row, used.cpu_s / length_s, f"{used.cpu_s:.2f} s, {length_s:.0f} s")


def _analyze(scan: Path, model: Path | None, scratch: Path, *options: str) -> Usage:
    arguments = [f"--csv={scratch / 'points.csv'}", *options]
    if model:
        arguments += [f"--model={model}", f"--regions={scratch / 'regions.json'}"]
    return run_flimcart("analyze", scan, *arguments)


def _label(recording: Path, scratch: Path) -> Usage:
    """The slower of its two steps."""
    frame = scratch / "frame.png"
    exporting = run_flimcart("label", recording, f"--export={frame}")
    in_own_process(inputs.paint_healthy, frame)
    labelling = run_flimcart("label", recording, f"--painted={frame}", f"--out={scratch / 'labels.csv'}")
    return max(exporting, labelling, key=lambda used: used.cpu_s)


def _train(cohort: Cohort, out: Path) -> Usage:
    options = [f"--out={out}", "--jobs=1"]  # so that no worker's time goes uncounted
    if cohort.classes:
        options.append(f"--classes={cohort.classes}")
    return run_flimcart("train", cohort.listing, *options)


def _scanned_s(recording: Path) -> float:
    """The time from each scan's first point to its last, summed."""
    import flimcart
    from flimcart_protocol.messages import Measurement

    first_ns: dict[int, int] = {}
    last_ns: dict[int, int] = {}
    with flimcart.Recording(recording) as opened:
        for message, _ in opened.messages(Measurement):
            if isinstance(message, Measurement):
                first_ns.setdefault(message.scan, message.device_ns)
                last_ns[message.scan] = message.device_ns
    scanned_ns = sum(last_ns.values()) - sum(first_ns.values())
    if scanned_ns <= 0:
        raise InputError(f"{recording}: it holds no scan to time")
    return scanned_ns / 1e9
