"""`flimcart beam`"""

from pathlib import Path
from typing import Annotated

import typer


def beam(
    video: Annotated[Path, typer.Argument(help="A video or a picture.")],
    csv: Annotated[Path, typer.Option(help="Gets frame, x_px and y_px, empty where there is no beam.")],
) -> None:
    """Find the aiming beam in every frame of a file, as the box does."""
    from flimcart_firmware.beam.aiming_beam import BeamFinder
    from flimcart_tools.files.output import note, prepare_output, progress, replacing
    from flimcart_tools.files.video_file import VideoFile

    frames, finder = VideoFile(video), BeamFinder()
    prepare_output(csv, [video])
    count = found = 0
    with replacing(csv) as file, progress("Finding", frames.stated_frames) as advance:
        print("frame,x_px,y_px", file=file)
        for frame in frames:
            xy = finder.find(frame)
            print(f"{count},{xy[0]:.2f},{xy[1]:.2f}" if xy else f"{count},,", file=file)
            count, found = count + 1, found + (xy is not None)
            advance(1)
    note(f"The beam is in {found} of {count} frames. Wrote {csv}")
    if count < frames.stated_frames - 1:
        note(f"{video} states {frames.stated_frames} frames, so it may be cut short.")
