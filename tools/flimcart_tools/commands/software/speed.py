"""`flimcart speed`"""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from flimcart_kernel import InputError
from flimcart_tools.bench.speed.parts import Part


def _file(help: str, metavar: str = "FILE") -> Any:
    """An option whose files must exist, since a mistake should not wait for the parts before its own."""
    return Option(exists=True, dir_okay=False, resolve_path=True, metavar=metavar, help=help)


def speed(
    parts: Annotated[
        list[Part] | None, Argument(help="What to measure. By default all, but demo only with --clone.")
    ] = None,
    clip: Annotated[Path | None, _file("For frames: surgical footage with no beam.")] = None,
    table: Annotated[Path | None, _file("For table: a points table, as plain CSV.")] = None,
    scan: Annotated[Path | None, _file("For scan: a lab scan (.tdms).")] = None,
    detectors: Annotated[list[Path] | None, _file("That scan's detector files.", "A B C [D]")] = None,
    background: Annotated[Path | None, _file("That scan's background.")] = None,
    positions: Annotated[Path | None, _file("That scan's positions.")] = None,
    model: Annotated[Path | None, _file("A model that scores --table and --scan.")] = None,
    cohorts: Annotated[
        tuple[Path, Path] | None, _file("For train: the lists of two cohorts.", "SMALL LARGE")
    ] = None,
    classes: Annotated[Path | None, _file("Those cohorts' classes.")] = None,
    recording: Annotated[Path | None, _file("For recording: one with video and its map.")] = None,
    clone: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, metavar="DIR", help="For demo: this project's git repository."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as one JSON object.")] = False,
) -> None:
    """Time what users wait for, each against a yardstick. Inputs that are not given are simulated."""
    from flimcart_tools.bench.speed.inputs import Cohort, Given, LabScan
    from flimcart_tools.bench.speed.table import measure, print_figures, print_json

    if sys.platform != "linux":
        raise InputError("speed needs Linux, for the emulator and for each command's use of memory")
    if scan and not detectors:
        raise InputError("--scan needs its --detectors")
    if not scan and (detectors or background or positions):
        raise InputError("--detectors, --background and --positions are those of a scan: give it with --scan")
    if model and not (table or scan):
        raise InputError("--model scores your own --table or --scan; simulated ones use the demo's model")
    if classes and not cohorts:
        raise InputError("--classes are those of your own --cohorts")
    if parts and Part.DEMO in parts and not clone:
        raise InputError("demo installs the project afresh: give its git repository with --clone")

    given = Given(
        clip=clip,
        table=table,
        lab_scan=LabScan(scan, tuple(detectors or ()), background, positions) if scan else None,
        model=model,
        cohorts=(Cohort(cohorts[0], classes), Cohort(cohorts[1], classes)) if cohorts else None,
        recording=recording,
        clone=clone,
    )
    if parts:
        chosen = [part for part in Part if part in parts]
    else:
        chosen = [part for part in Part if clone or part is not Part.DEMO]

    if Part.TABLE in chosen and not find_spec("pandas"):
        raise InputError("a table is timed against pandas, which is not installed: pip install pandas")

    figures = []
    try:
        for figure in measure(chosen, given):
            figures.append(figure)
    finally:
        if figures:  # a part that fails does not cost the minutes before it
            show = print_json if as_json else print_figures
            show(figures)
