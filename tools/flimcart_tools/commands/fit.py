import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import Settings


def fit(
    file: Annotated[Path, Argument(help="A CSV with the columns time_ns, decay and irf, at any time step.")],
    as_json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Run the kernel on one measured decay, such as a dye standard's."""
    from flimcart_tools.lab.analysis.single_decay import fit_file

    result = fit_file(file, Settings())
    if as_json:
        print(json.dumps({name: round(value, 5) for name, value in asdict(result).items()}))
    else:
        print(
            f"lifetime_ns {result.lifetime_ns:.3f} "
            f"(window {result.window_ns:.1f} ns; mean with the whole tail {result.whole_mean_ns:.3f} ns; "
            f"RMS residual {result.residual:.2%} of the peak)"
        )
