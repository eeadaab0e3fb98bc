"""`flimcart view`"""

from pathlib import Path
from typing import Annotated

import typer

from flimcart_tools.commands.case.case_options import (
    Accession,
    AllFrames,
    Operator,
    PatientId,
    Side,
    Site,
    identity_from,
)
from flimcart_tools.commands.case.video_options import (
    PaletteName,
    VideoFormat,
    VideoRate,
    VideoSize,
    parse_size,
)


def view(
    url: Annotated[
        str | None, typer.Argument(help="The cart, or replay:FILE. By default, the cart on USB.")
    ] = None,
    video: Annotated[
        str | None, typer.Option(help="A camera's number or device, a stream's URL, or a file.")
    ] = None,
    video_size: VideoSize = None,
    video_fps: VideoRate = None,
    video_format: VideoFormat = None,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="The video has both eyes, left first.")
    ] = False,
    crop: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(help="Left, top, right and bottom of this video within the cart's, from 0 to 1."),
    ] = None,
    palette: PaletteName = "standard",
    stereo: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="The eyes' calibration, in OpenCV's YAML: sizes are then in mm."),
    ] = None,
    margin_mm: Annotated[float, typer.Option(min=0, max=30, help="Draw this margin round each region.")] = 0,
    keys: Annotated[Path | None, typer.Option(help="A TOML file of other keys, as for a pedal.")] = None,
    volume: Annotated[float, typer.Option(min=0, max=1, help="Of the sounds. 0 is none.")] = 0.25,
    full_screen: Annotated[bool, typer.Option("--full-screen", help="Start with the video alone.")] = False,
    record: Annotated[Path | None, typer.Option(help="Record the case to this new .flimrec file.")] = None,
    restore: Annotated[
        Path | None, typer.Option(help="After a crash: take the case and its map back from this recording.")
    ] = None,
    share: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="PORT", help="Let other programs on this computer watch."),
    ] = None,
    out: Annotated[Path, typer.Option(help="Folder for the snapshots and recordings made by key.")] = Path(),
    all_frames: AllFrames = False,
    patient_id: PatientId = "",
    accession: Accession = "",
    site: Site = "",
    side: Side = "",
    operator: Operator = "",
) -> None:
    """Control a cart from a live window, with its map on the video. The window lists its keys."""
    from flimcart.drawing.style import Palette, Style
    from flimcart.recording.replay import SCHEME
    from flimcart.video.capture_mode import CaptureMode
    from flimcart.video.crop import checked_crop
    from flimcart.video.stereo_scale import StereoCalibration
    from flimcart_kernel.errors import InputError
    from flimcart_tools.files.writing.kinds import irreplaceable
    from flimcart_tools.files.writing.outputs import Outputs
    from flimcart_tools.theatre.viewer.keys import KeyMap, read_key_map
    from flimcart_tools.theatre.viewer.main_loop import Options, run_viewer

    if video is None and url and url.startswith(SCHEME):
        video = url
    if video is None:
        raise InputError("give --video a camera's number or device, a stream's URL, or a file")
    if stereo and not (side_by_side or video.startswith(SCHEME)):
        raise InputError("--stereo needs a video with both eyes, and --side-by-side")
    if record:
        Outputs("view", inputs=[restore]).claim(record, irreplaceable)
    options = Options(
        source=video,
        mode=CaptureMode(parse_size(video_size), video_fps, video_format),
        crop=checked_crop(crop) if crop else None,
        side_by_side=side_by_side,
        style=Style(palette=Palette(palette), margin_mm=margin_mm),
        folder=out,
        record=record,
        identity=identity_from(patient_id, accession, site, side, operator),
        all_frames=all_frames,
        restore=restore,
        share_port=share,
        full_screen=full_screen,
        keys=read_key_map(keys) if keys else KeyMap(),
        volume=volume,
        stereo=StereoCalibration.load(*stereo) if stereo else None,
    )
    run_viewer(url, options)
