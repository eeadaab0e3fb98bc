"""`flimcart fit`"""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import InputError
from flimcart_tools.files.writing.outputs import Outputs, Overwrite


def fit(
    file: Annotated[Path, Argument(help="A CSV with the columns time_ns, decay and irf, at any time step.")],
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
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
    from flimcart_tools.lab.dyes.curves import read_curves
    from flimcart_tools.lab.dyes.lifetime import fit_dye, require_sound

    picture = claim_plot(Outputs("fit", [file], overwrite=overwrite), plot) if plot else None
    curves = read_curves(file)
    try:
        result = fit_dye(curves, period, exponentials)
        if picture:  # even of a fit that is refused, since it shows why
            write_figure(picture, report.plot(curves, result, file.name))
        require_sound(curves, result)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    found = report.figures(curves, result)
    print(json.dumps(found) if as_json else report.summary(found))
    for caveat in report.caveats(result):
        note(f"{file}: {caveat}.")
