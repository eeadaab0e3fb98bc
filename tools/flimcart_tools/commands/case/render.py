"""`flimcart render`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import InputError
from flimcart_tools.commands.case.video_options import PaletteName
from flimcart_tools.files.writing.outputs import Outputs, Overwrite


def render(
    recording: Annotated[Path, Argument(help="A recording with video.")],
    out: Annotated[Path, Option(help="The video to write (.mp4, .mov, .mkv or .avi).")],
    map_type: Annotated[
        str,
        Option(
            "--map",
            help="finding, outlines, calls, points, score, lifetime, smooth_lifetime or smooth_share.",
        ),
    ] = "finding",
    channel: Annotated[int, Option(min=1, max=4, help="Of a map of a lifetime or a share.")] = 1,
    palette: PaletteName = "standard",
    overwrite: Overwrite = False,
) -> None:
    """Draw a recording's map on its video, as the host showed it."""
    from flimcart.drawing.style import MapType, Palette, Style
    from flimcart_tools.files.writing.kinds import stamped
    from flimcart_tools.files.writing.videos import claim_video
    from flimcart_tools.theatre.rendering import render_recording

    if map_type.lower() not in list(MapType):
        raise InputError(f"--map is one of {', '.join(MapType)}, not {map_type}")
    output = claim_video(Outputs("render", [recording], overwrite=overwrite), out, stamped)
    colours = Palette(palette)
    render_recording(recording, output, Style(MapType(map_type.lower()), colours, channel=channel))
