"""`flimcart beam`"""

from pathlib import Path
from typing import Annotated

import typer

from flimcart_tools.files.writing.outputs import Outputs, Overwrite


def beam(
    video: Annotated[Path, typer.Argument(help="A video or a picture.")],
    csv: Annotated[
        Path,
        typer.Option(help="Gets frame, x_px, y_px, time_s and on_instrument. No beam leaves x and y empty."),
    ],
    overwrite: Overwrite = False,
) -> None:
    """Find the aiming beam in every frame of a file, as the box does."""
    from flimcart_firmware.beam.finder.aiming_beam import BeamFinder
    from flimcart_tools.files.output import note, progress
    from flimcart_tools.files.video_file import VideoFile
    from flimcart_tools.files.writing.kinds import table_headed
    from flimcart_tools.files.writing.tables import csv_writer

    frames = VideoFile(video)
    finder = BeamFinder()
    found = 0
    on_steel = 0
    table = Outputs("beam", [video], overwrite=overwrite).claim(
        csv, table_headed("frame,x_px,y_px(,time_s,on_instrument)?")
    )
    header = ("frame", "x_px", "y_px", "time_s", "on_instrument")
    with csv_writer(table, header) as add, progress("Finding", frames.stated_frames) as advance:
        for number, frame in enumerate(frames):
            xy_px = finder.find(frame)
            time_s = f"{frames.times_s[-1]:.4f}"
            if xy_px is None:
                add([(number, None, None, time_s, None)])
            else:
                x_px, y_px = xy_px
                add([(number, f"{x_px:.2f}", f"{y_px:.2f}", time_s, str(finder.on_instrument).lower())])
                found += 1
            if finder.on_instrument:
                on_steel += 1
            advance(1)
    note(f"The beam is in {found} of {len(frames.times_s)} frames. Wrote {csv}")
    if on_steel:
        note(f"In {on_steel} of those it lies on an instrument, so the box would place no point there.")
    if frames.seems_cut_short():
        note(f"{video} states {frames.stated_frames / frames.fps:.1f} s of video, so it may be cut short.")
