from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import InputError


def render(
    recording: Annotated[Path, Argument(help="A recording with video.")],
    out: Annotated[Path, Option(help="The video to write (.mp4, .mov, .mkv or .avi).")],
    map_type: Annotated[str, Option("--map", help="calls, points, score or lifetime.")] = "calls",
    channel: Annotated[int, Option(min=1, max=4, help="Of the lifetime map.")] = 1,
    colour_blind: Annotated[bool, Option("--colour-blind", help="Blue and yellow calls.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a file that exists.")] = False,
) -> None:
    """Draw a recording's map on its video, as the host showed it."""
    from flimcart.drawing.overlay import MapType, Palette, Style
    from flimcart_tools.files.overwriting import require_free
    from flimcart_tools.recordings.rendering import CODECS, render_recording

    if out.suffix.lower() not in CODECS:
        raise InputError(f"{out}: a video's name must end in {', '.join(CODECS)}")
    if map_type.lower() not in list(MapType):
        raise InputError(f"--map is one of {', '.join(MapType)}, not {map_type}")
    require_free(out, [recording], overwrite=overwrite)
    palette = Palette.COLOUR_BLIND if colour_blind else Palette.STANDARD
    render_recording(recording, out, Style(MapType(map_type.lower()), palette, channel=channel))
