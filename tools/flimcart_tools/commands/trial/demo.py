"""`flimcart demo`"""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from flimcart_kernel import InputError
from flimcart_tools.files.writing.outputs import Overwrite

if TYPE_CHECKING:
    from flimcart_tools.bench.demo.truth import MeasuredTruth

_USUAL_S = 30.0


def demo(
    headless: Annotated[bool, Option("--headless", help="Only write the files.")] = False,
    seconds: Annotated[
        float | None, Option(min=1, max=3600, help="Length of the scan: 30, or all of a measured one.")
    ] = None,
    video: Annotated[
        Path | None, Option(help="Footage or a picture to scan, in place of a generated cavity.")
    ] = None,
    measured: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Play this points table's lifetimes, light and path over --video."),
    ] = None,
    labels: Annotated[
        Path | None,
        Option(help="The table's labels, only to score the result. By default TABLE_labels.csv, if there."),
    ] = None,
    detectors: Annotated[
        tuple[Path, Path, Path] | None, Option(help="The lab's .mat file for each channel.")
    ] = None,
    model: Annotated[Path | None, Option(help="A model in place of the demo's.")] = None,
    seed: Annotated[int, Option(min=0, help="Chooses the tissue and the noise.")] = 0,
    out: Annotated[Path, Option(help="Folder for the video, picture, points and summary.")] = Path("out"),
    overwrite: Overwrite = False,
) -> None:
    """Scan a simulated cavity through the real firmware and SDK, and draw the finding on its video."""
    from flimcart_firmware.configuration.config import LimitsConfig
    from flimcart_tools.bench.demo.host import run_demo
    from flimcart_tools.bench.emulator.operation.scenario import Scenario
    from flimcart_tools.window import has_display

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if labels and not measured:
        raise InputError("--labels are those of a table: give it with --measured")
    truth = _measured_truth(measured, labels) if measured else None
    limits = LimitsConfig(scan_s=seconds or _USUAL_S)
    if truth:
        # Another cart may have gone on with no light, or no beam in sight, for longer than ours would.
        limits = LimitsConfig(
            scan_s=min(seconds or truth.seconds, truth.seconds), no_tissue_s=600, dose_j_per_cm2=100
        )
    scenario = Scenario(
        seed=seed,
        video=video,
        measured=measured,
        detectors=detectors or (),
        model=model,
        sweep_s=limits.scan_s,
        clock_drift_ppm=100,
        limits=limits,
    )
    summary = run_demo(scenario, out, truth, window=not headless and has_display(), overwrite=overwrite)
    for name, value in summary.items():
        if name not in ("answer", "reason", "outlines_px"):
            print(f"{name:24}{value}")
    source = "Measured lifetimes, played as simulated pulses" if measured else "All simulated"
    print(f"{source}. overlay.mp4, overlay.png, points.csv and summary.json are in {out.resolve()}")
    print(summary["answer"])


def _measured_truth(path: Path, labels: Path | None) -> "MeasuredTruth":
    from flimcart_tools.bench.demo.truth import MeasuredTruth
    from flimcart_tools.files.tables.points_table import read_points_table
    from flimcart_tools.lab.cohort.reading.labels import read_labels
    from flimcart_tools.lab.labelling.classes import Classes

    table = read_points_table(path)
    beside = path.with_name(f"{path.stem}_labels.csv")
    if labels is None and beside.is_file():
        labels = beside
    names = Classes().names(read_labels(labels, table.numbers)) if labels else [""] * table.points
    return MeasuredTruth(table, names, labels)
