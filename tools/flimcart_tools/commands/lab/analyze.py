"""`flimcart analyze`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import Settings
from flimcart_protocol.messages import Context
from flimcart_tools.files.writing.outputs import Overwrite
from flimcart_tools.lab.places import options as places


def analyze(
    scan: Annotated[Path, Argument(help="A lab scan (.tdms or _lite.mat), a recording or a points table.")],
    csv: Annotated[Path | None, Option(help="Where to write a row for every point.")] = None,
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
    rate: places.Rate = None,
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
    mat: Annotated[
        Path | None, Option(help="Where to write the rows, decays and features for MATLAB or Octave.")
    ] = None,
    positions: places.Positions = None,
    refined_positions: places.RefinedPositions = None,
    video: places.Video = None,
    reference_frame: places.ReferenceFrame = None,
    regions: Annotated[Path | None, Option(help="Where to write the suspicious regions, as JSON.")] = None,
    context: Annotated[
        Context | None, Option(help="What was scanned, if the file does not say. By default, a cavity.")
    ] = None,
    site: Annotated[str | None, Option(help="The anatomical site, for a model that holds several.")] = None,
    exponentials: Annotated[
        int | None, Option(min=1, max=3, help="Also fit this many exponentials to each channel.")
    ] = None,
    rescore: Annotated[
        bool, Option("--rescore", help="Work a recording out afresh, even if an older release made it.")
    ] = False,
    track: Annotated[bool, Option(help="Place the points by tracking the video.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Give each point's lifetimes, call and place, for a lab scan, a recording or a points table."""
    from flimcart_tools.lab.analysis.analyze_file import analyze_file
    from flimcart_tools.lab.analysis.request import Request

    request = Request.from_arguments(locals())
    analyze_file(request, csv, regions, plot, plot_point, mat=mat, overwrite=overwrite)
