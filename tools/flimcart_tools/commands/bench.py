import json
from pathlib import Path
from typing import Annotated

from typer import Option

from flimcart_kernel import InputError


def bench(
    as_json: Annotated[bool, Option("--json", help="Print the figures as one JSON object.")] = False,
    points: Annotated[int, Option(min=6, max=50_000)] = 600,
    detectors: Annotated[
        list[Path] | None, Option(metavar="A B C", help="Detector files (.mat), in place of simulated ones.")
    ] = None,
    agreement: Annotated[
        bool, Option("--agreement", help="Compare results with the float64 reference, in place of timing.")
    ] = False,
) -> None:
    """Time the kernel on simulated points, against DAQP and the lab's method, on one core."""
    from flimcart_tools.benchmarks.kernel import measure_agreement, measure_speed
    from flimcart_tools.files.lab.detector import read_calibration
    from flimcart_tools.simulation.detectors import parametric_calibration

    if detectors and len(detectors) != 3:
        raise InputError(f"the benchmark has 3 channels, but {len(detectors)} detector files were given")
    calibration = read_calibration(detectors) if detectors else parametric_calibration()
    figures = (measure_agreement if agreement else measure_speed)(calibration, points)
    figures = {
        name: float(f"{value:.5g}") if isinstance(value, float) else value for name, value in figures.items()
    }
    figures |= {"points": points, "simulated": True}
    print(
        json.dumps(figures) if as_json else "\n".join(f"{name:30}{value}" for name, value in figures.items())
    )
