"""`flimcart fit`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_tools.files.writing.outputs import Outputs, Overwrite
from flimcart_tools.lab.dyes.reading.time_units import TimeUnit


def fit(
    file: Annotated[
        Path, Argument(help="An instrument's text export, or a table of time_ns, decay and irf.")
    ],
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
    irf: Annotated[Path | None, Option(help="The impulse response, if it is in a file of its own.")] = None,
    column: Annotated[int | None, Option(min=1, help="The decay's column, if there are several.")] = None,
    irf_column: Annotated[int | None, Option(min=1, help="The impulse response's column.")] = None,
    time_unit: Annotated[
        TimeUnit | None, Option(case_sensitive=False, help="Of the times, if the file does not say.")
    ] = None,
    channel_ns: Annotated[
        float | None, Option(min=1e-6, max=1e6, help="A channel's width, if the file does not say.")
    ] = None,
    period: Annotated[
        float | None, Option(metavar="NS", help="The time between laser pulses: 12.5 at 80 MHz.")
    ] = None,
    exponentials: Annotated[
        int | None, Option(min=1, max=3, help="How many to fit. By default, the fewest that explain it.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Draw the fit and its residuals (.png, .svg, .pdf).")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the lifetime of one measured decay, such as a dye standard's."""
    from flimcart_tools.files.output import note
    from flimcart_tools.files.writing.pictures import claim_plot, write_figure
    from flimcart_tools.lab.dyes import report
    from flimcart_tools.lab.dyes.edges import fit_record
    from flimcart_tools.lab.dyes.reading.decay_files import naming, read_record
    from flimcart_tools.lab.dyes.reading.exports import TimeAxis
    from flimcart_tools.lab.dyes.soundness import require_sound

    outputs = Outputs("fit", [file, irf], overwrite=overwrite)
    picture = claim_plot(outputs, plot) if plot else None
    record = read_record(file, irf, column, irf_column, TimeAxis(time_unit, channel_ns))
    with naming(file):
        trimmed = fit_record(record, period, exponentials)
        if picture:  # even of a fit that is refused, since it shows why
            write_figure(picture, report.plot(trimmed.curves, trimmed.result, file.name))
        for edge in report.spoilt_edges(trimmed):
            note(f"{file}: {edge}.")
        require_sound(trimmed.curves, trimmed.result)
    found = report.figures(trimmed)
    print(json.dumps(found) if as_json else report.summary(found))
    for caveat in report.caveats(trimmed.result):
        note(f"{file}: {caveat}.")
