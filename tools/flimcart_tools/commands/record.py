from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import InputError


class Context(StrEnum):
    CAVITY = "cavity"
    SURFACE = "surface"
    SPECIMEN = "specimen"
    STANDARD = "standard"


def record(
    out: Annotated[Path, Option(help="The recording to write (.flimrec).")],
    url: Annotated[str | None, Argument(help="The cart. By default, the one on USB.")] = None,
    video: Annotated[
        str | None, Option(help="The host's video: a camera's number or device, or a stream's URL.")
    ] = None,
    crop: Annotated[
        tuple[float, float, float, float],
        Option(help="Left, top, right and bottom of this video within the cart's, from 0 to 1."),
    ] = (0.0, 0.0, 1.0, 1.0),
    context: Annotated[Context, Option(help="What is scanned.")] = Context.CAVITY,
    seconds: Annotated[float | None, Option(min=0.1, help="Stop after this much scanning.")] = None,
    reset_fault: Annotated[bool, Option("--reset-fault", help="First clear a latched fault.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that exists.")] = False,
) -> None:
    """Begin a case, take its background, then scan and record until Ctrl-C."""
    from flimcart_tools.record_case import record_case

    if not (crop[0] < crop[2] and crop[1] < crop[3]):
        raise InputError("--crop is left, top, right and bottom, from 0 to 1, such as 0.1 0 0.9 1")
    record_case(url, out, video, crop, context.value, seconds, reset_fault=reset_fault, overwrite=overwrite)
