from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import Calibration, InputError, Model, Settings


def analyze(
    scan: Annotated[Path, Argument(help="A lab scan (.tdms).")],
    csv: Annotated[Path, Option(help="Where to write a row for every point.")],
    background: Annotated[
        Path | None, Option(help="The case's background (.tdms). Without it, it is modelled.")
    ] = None,
    detectors: Annotated[
        list[Path] | None,
        Option(metavar="A B C [D]", help="A detector file (.mat) for each channel, in order."),
    ] = None,
    calibration: Annotated[Path | None, Option(help="A calibration file, in place of --detectors.")] = None,
    model: Annotated[
        Path | None, Option(help="A model, for scores and calls. Its settings are used.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The laser's rate, if the file has none.")
    ] = None,
    lab_settings: Annotated[
        bool, Option("--lab-settings", help="Deconvolve as the lab's MATLAB tool does.")
    ] = False,
    min_snr: Annotated[float, Option(metavar="DB", help="Points below this are weak.")] = Settings.min_snr_db,
    plot: Annotated[
        Path | None, Option(help="Draw a point's fit and the lifetime traces (.png, .svg, .pdf).")
    ] = None,
    plot_point: Annotated[
        int | None, Option(help="The point to draw; by default the middle usable one.")
    ] = None,
) -> None:
    """Run the box's kernel on a scan file."""
    import numpy as np

    from flimcart_tools.analysis.point_table import PointTable
    from flimcart_tools.analysis.scan_analysis import NAN_SAMPLES, ScanAnalysis
    from flimcart_tools.lab_files.detector import read_calibration
    from flimcart_tools.lab_files.scan import open_scan
    from flimcart_tools.output import note, prepare_output, progress, replacing

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{plot}: a plot's name must end in .png, .svg or .pdf")
    with open_scan(scan, rate) as source:
        if bool(detectors) == bool(calibration):
            raise InputError(f"{scan}: give either its {source.channels} detector files or --calibration")
        if plot_point is not None and not 0 <= plot_point < source.points:
            raise InputError(f"{scan}: it has points 0 to {source.points - 1}, and no point {plot_point}")
        cart = Calibration.load(calibration) if calibration else read_calibration(detectors or [])
        novelty = Model.load(model) if model else None
        settings = Settings.lab() if lab_settings else novelty.settings if novelty else Settings()
        analysis = ScanAnalysis(source, background, cart, replace(settings, min_snr_db=min_snr), novelty)
        for path in filter(None, (csv, plot)):
            prepare_output(path, [scan, background, calibration, model, *(detectors or [])])

        statuses: Counter[str] = Counter()
        lifetimes_ns = []
        with replacing(csv) as file, progress("Points", source.points) as advance:
            table = PointTable(
                file, source.channels, source.shots_per_point / source.rate_hz, source.simulated
            )
            for block in analysis.blocks():
                table.add(block)
                statuses.update(block.status.tolist())
                lifetimes_ns.append(block.points.lifetimes_ns.copy())
                advance(len(block.status))
        if plot:
            from flimcart_tools.analysis.scan_plot import plot_scan

            traces = np.concatenate(lifetimes_ns)
            usable = np.flatnonzero(np.isfinite(traces).all(axis=1))
            middle = int(usable[len(usable) // 2]) if usable.size else 0
            plot_scan(plot, analysis, traces, middle if plot_point is None else plot_point)

    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    note(f"Wrote {source.points} {'simulated ' * source.simulated}points to {csv}: {counts}.")
    for caveat in analysis.caveats():
        note(f"{scan}: {caveat}.")
    if novelty and not analysis.kernel.gives_calls:
        note(f"{model}: trained on simulated data, so it gives calls only on a scan marked simulated.")
    if statuses[NAN_SAMPLES]:
        raise InputError(
            f"{scan}: {statuses[NAN_SAMPLES]} point(s) hold NaN or infinite samples; "
            f"they have the status {NAN_SAMPLES} in {csv}, and the other rows are good"
        )
