"""`flimcart record`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_tools.commands.case.case_options import (
    Accession,
    AllFrames,
    Operator,
    PatientId,
    Side,
    Site,
    identity_from,
)
from flimcart_tools.commands.case.video_options import VideoFormat, VideoRate, VideoSize, parse_size
from flimcart_tools.files.writing.outputs import Overwrite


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
    overwrite: Overwrite = False,
    video_size: VideoSize = None,
    video_fps: VideoRate = None,
    video_format: VideoFormat = None,
    all_frames: AllFrames = False,
    patient_id: PatientId = "",
    accession: Accession = "",
    site: Site = "",
    side: Side = "",
    operator: Operator = "",
) -> None:
    """Begin a case, take its background, then scan and record until Ctrl-C."""
    from flimcart.video.crop import checked_crop
    from flimcart_tools.theatre.record_case import HostVideo, record_case

    checked_crop(crop)
    source = HostVideo(video, parse_size(video_size), video_fps, video_format) if video else None
    record_case(
        url,
        out,
        source,
        crop,
        context.value,
        seconds,
        identity=identity_from(patient_id, accession, site, side, operator),
        all_frames=all_frames,
        reset_fault=reset_fault,
        overwrite=overwrite,
    )
