"""`flimcart beam`"""

from pathlib import Path
from typing import Annotated

import typer


def beam(
    video: Annotated[Path, typer.Argument(help="A video or a picture.")],
    csv: Annotated[Path, typer.Option(help="Gets frame, x_px and y_px, empty where there is no beam.")],
) -> None:
    """Find the aiming beam in every frame of a file, as the box does."""
    from rich.console import Console
    from rich.progress import track

    from flimcart_firmware.aiming_beam import BeamFinder
    from flimcart_kernel.errors import InputError
    from flimcart_tools.video_file import VideoFile

    frames, finder, console = VideoFile(video), BeamFinder(), Console(stderr=True)
    if csv.exists() and csv.samefile(video):
        raise InputError(f"{csv}: this is the video itself; give --csv another name")
    count = found = 0
    csv.parent.mkdir(parents=True, exist_ok=True)
    with csv.open("w", encoding="utf-8") as file:
        print("frame,x_px,y_px", file=file)
        for frame in track(
            frames,
            "Finding",
            frames.stated_frames,
            console=console,
            transient=True,
            disable=not console.is_terminal,
        ):
            xy = finder.find(frame)
            print(f"{count},{xy[0]:.2f},{xy[1]:.2f}" if xy else f"{count},,", file=file)
            count, found = count + 1, found + (xy is not None)
    print(f"The beam is in {found} of {count} frames. Wrote {csv}")
    if count < frames.stated_frames - 1:
        console.print(f"{video} states {frames.stated_frames} frames, so it may be cut short.", markup=False)
