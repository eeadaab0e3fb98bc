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
) -> None:
    """Export a reference frame to paint, and then label each point by the paint on its tissue."""
    from flimcart.recording.reader import is_recording
    from flimcart_tools.files.video_file import VideoFile, quieten_opencv
    from flimcart_tools.files.writing.kinds import irreplaceable, stamped
    from flimcart_tools.files.writing.pictures import write_png
    from flimcart_tools.lab.labelling.classes import read_classes
    from flimcart_tools.lab.labelling.frame_labeller import open_frame_labeller
    from flimcart_tools.lab.labelling.labeller import check_path, open_labeller
    from flimcart_tools.lab.labelling.landmarks import read_landmarks
    from flimcart_tools.lab.labelling.mask import read_mask
    from flimcart_tools.lab.labelling.painting import read_painting
    from flimcart_tools.lab.labelling.reference_picture import in_grey
    from flimcart_tools.lab.places.placing import PlaceFiles

    quieten_opencv()
    files = PlaceFiles(
        positions=positions, refined_positions=refined_positions, video=video, reference_frame=reference_frame
    )
    recorded = is_recording(recording) or recording.suffix.lower() == ".flimrec"
    if recorded and (files.paths or picture or reference_frame):
        raise InputError(f"{recording}: a recording has its own video and places; --at chooses the frame")
    if at is not None and not recorded:
        raise InputError(f"{recording}: --at is for a recording; --reference-frame chooses this one's frame")
    inputs = [recording, *(painted or ()), *files.paths, picture, specimen, landmarks, classes]
    outputs = Outputs("label", inputs, overwrite=overwrite)

    if export and not (painted or out):
        if export.suffix.lower() != ".png":
            raise InputError(f"{export}: a reference frame's name must end in .png")
        first = outputs.claim(export, irreplaceable)
        if specimen:
            grey = outputs.claim(export.with_stem(f"{export.stem}-specimen"), irreplaceable)
            write_png(grey, in_grey(next(iter(VideoFile(specimen)))))
            print(f"Wrote {grey.path}: paint the sections' labels on it.")
        if recorded:
            with open_labeller(recording, scan, at) as labeller:
                labeller.export(first, outputs)
        else:
            open_frame_labeller(recording, files, picture, scan).export(first)
    elif not (painted and out) or export or specimen:
        raise InputError(
            "give --export FRAME.png; paint that; then give --painted FRAME.png --out LABELS.csv"
        )
    elif recorded and not (landmarks or classes):
        table = outputs.claim(out, irreplaceable)
        checks = [outputs.claim(check_path(out, number), stamped) for number in range(len(painted))]
        paintings = [read_painting(path) for path in painted]
        with open_labeller(recording, scan, at) as labeller:
            labeller.label(paintings, table, checks)
    else:
        table = outputs.claim(out, irreplaceable)
        check = outputs.claim(check_path(out, 0), stamped)
        known = read_classes(classes)
        carrier = read_landmarks(landmarks) if landmarks else None
        masks = [read_mask(path, known) for path in painted]
        if recorded:
            with open_labeller(recording, scan, at) as labeller:
                on_frame = labeller.on_first_frame()
        else:
            on_frame = open_frame_labeller(recording, files, picture, scan)
        on_frame.label(masks, carrier, known, table, check)
