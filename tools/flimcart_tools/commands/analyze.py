from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import Calibration, InputError, Model, Settings


def analyze(
    scan: Annotated[Path, Argument(help="A lab scan (.tdms) or a recording.")],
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
        Path | None, Option(help="A model to score with, in place of any recorded. Its settings are used.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The laser's rate, if the file has none.")
    ] = None,
    lab_settings: Annotated[
        bool, Option("--lab-settings", help="Deconvolve as the lab's MATLAB tool does.")
    ] = False,
    min_snr: Annotated[
        float | None,
        Option(
            metavar="DB", help=f"Points below this are weak: {Settings.min_snr_db:g}, or as the box had it."
        ),
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw a point's fit and the lifetime traces (.png, .svg, .pdf).")
    ] = None,
    plot_point: Annotated[
        int | None, Option(help="The point to draw; by default the middle usable one.")
    ] = None,
) -> None:
    """Run the box's kernel on a lab scan or a recording."""
    from flimcart.recording.reader import is_recording
    from flimcart_tools.files.lab.detector import read_calibration
    from flimcart_tools.lab.analysis.analyze_file import Request, analyze_lab_scan, analyze_recording

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{plot}: a plot's name must end in .png, .svg or .pdf")
    if detectors and calibration:
        raise InputError("give either --detectors or --calibration")
    cart = (
        Calibration.load(calibration) if calibration else read_calibration(detectors) if detectors else None
    )
    inputs = (scan, background, calibration, model, *(detectors or []))
    novelty = Model.load(model) if model else None
    request = Request(scan, csv, inputs, cart, novelty, lab_settings, min_snr, plot, plot_point)
    if not (is_recording(scan) or scan.suffix.lower() == ".flimrec"):
        analyze_lab_scan(request, background, rate)
    elif background or rate:
        raise InputError(f"{scan}: a recording has its own background and rate: leave those options out")
    else:
        analyze_recording(request)
