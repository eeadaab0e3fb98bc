import json
import sys
from pathlib import Path
from typing import Annotated, Any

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
    digitizers: Annotated[
        int,
        Option(
            min=0, max=1000, metavar="PATIENTS", help="Compare digitizers on this many, in place of timing."
        ),
    ] = 0,
    box_seconds: Annotated[
        float,
        Option(min=0, max=3600, help="How long to scan on the emulator, twice. 0 times the kernel alone."),
    ] = 10,
) -> None:
    """Time the kernel and the whole box on simulated points, against DAQP and the lab's method."""
    from flimcart_tools.bench.benchmarks.kernel import measure_agreement, measure_speed
    from flimcart_tools.files.lab.detector import read_calibration
    from flimcart_tools.simulation.detectors import parametric_calibration

    if detectors and len(detectors) != 3:
        raise InputError(f"the benchmark has 3 channels, but {len(detectors)} detector files were given")
    calibration = read_calibration(detectors) if detectors else parametric_calibration()
    if digitizers:
        from flimcart_tools.bench.benchmarks.digitizers import measure_digitizers

        figures: dict[str, Any] = measure_digitizers(calibration, points, digitizers)
    else:
        figures = (measure_agreement if agreement else measure_speed)(calibration, points)
    if box_seconds and not (agreement or digitizers) and sys.platform == "linux":
        figures |= _whole_box(box_seconds, tuple(detectors or ()), figures["daqp_three_solves_us"])
    figures = {
        name: float(f"{value:.5g}") if isinstance(value, float) else value for name, value in figures.items()
    }
    figures |= {"points": points, "simulated": True}
    print(
        json.dumps(figures) if as_json else "\n".join(f"{name:36}{value}" for name, value in figures.items())
    )


def _whole_box(seconds: float, detectors: tuple[Path, ...], daqp_us: float) -> dict[str, float | bool]:
    from flimcart_tools.bench.benchmarks.whole_box import measure_box
    from flimcart_tools.bench.emulator.operation.scenario import Scenario

    alone, crowded = (
        measure_box(seconds, Scenario(detectors=detectors), crowded=each) for each in (False, True)
    )
    return {
        "box_cpu_us": alone.cpu_us,
        "box_cpu_over_daqp": alone.cpu_us / daqp_us,
        "box_fraction_placed": alone.placed,
        "box_real_time": alone.real_time,
        "latency_median_ms": alone.latency_median_ms,
        "latency_p99_ms": alone.latency_p99_ms,
        "crowded_latency_p99_ms": crowded.latency_p99_ms,
    }
