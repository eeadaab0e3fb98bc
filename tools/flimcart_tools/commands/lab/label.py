"""`flimcart label`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import InputError
from flimcart_tools.files.writing.outputs import Outputs, Overwrite
from flimcart_tools.lab.cohort.options import ClassesFile
from flimcart_tools.lab.places import options as places


def label(
    recording: Annotated[
        Path, Argument(metavar="SCAN", help="A recording with video, a lab scan or a points table.")
    ],
    export: Annotated[Path | None, Option(help="First: the reference frame to write (.png).")] = None,
    painted: Annotated[
        list[Path] | None, Option(help="Then: that frame, or several, with cancer red and healthy green.")
    ] = None,
    out: Annotated[Path | None, Option(help="With --painted, the labels file to write (.csv).")] = None,
    scan: Annotated[
        int | None, Option(min=1, help="Which of the file's scans. By default, its cavity scans.")
    ] = None,
    at: Annotated[
        float | None, Option(min=0, metavar="S", help="Take a recording's frame this far into the scan.")
    ] = None,
    overwrite: Overwrite = False,
    specimen: Annotated[
        Path | None, Option(help="With --export, a photograph of the specimen, to write in grey beside it.")
    ] = None,
    landmarks: Annotated[
        Path | None, Option(help="Pairs of places, if --painted is the specimen and not the frame.")
    ] = None,
    classes: ClassesFile = None,
    positions: places.Positions = None,
    refined_positions: places.RefinedPositions = None,
    video: places.Video = None,
    reference_frame: places.ReferenceFrame = None,
    picture: places.Picture = None,
    rate: places.Rate = None,
) -> None:
    """Export a reference frame to paint, and then label each point by the paint on its tissue."""
    from flimcart_tools.files.video_file import quieten_opencv
    from flimcart_tools.lab.labelling.steps import ScanToLabel, export_pictures, read_paint
    from flimcart_tools.lab.places.placing import PlaceFiles

    quieten_opencv()
    files = PlaceFiles(
        positions=positions, refined_positions=refined_positions, video=video, reference_frame=reference_frame
    )
    source = ScanToLabel(recording, scan, at, files, picture, rate)
    inputs = [recording, *(painted or ()), *files.paths, picture, specimen, landmarks, classes]
    outputs = Outputs("label", inputs, overwrite=overwrite)
    if export and not (painted or out):
        export_pictures(source, outputs, export, specimen)
    elif painted and out and not (export or specimen):
        read_paint(source, outputs, painted, out, landmarks, classes)
    else:
        raise InputError(
            "give --export FRAME.png; paint that; then give --painted FRAME.png --out LABELS.csv"
        )
