"""`flimcart report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flimcart_kernel import InputError
from flimcart_protocol.messages import Context
from flimcart_tools.files.writing.outputs import Overwrite
from flimcart_tools.lab.places import options as places

_PANEL = "For a lab's scan, as `flimcart analyze` takes them"


def report(
    recording: Annotated[
        Path, Argument(metavar="SCAN", help="A recording of a case, a lab scan or a points table.")
    ],
    out: Annotated[Path, Option(help="The folder for report.html and report.json.")],
    dicom: Annotated[bool, Option("--dicom", help="Also write the pictures and findings as DICOM.")] = False,
    afresh: Annotated[
        bool, Option("--afresh", help="Track and judge a recording again, in place of giving what was shown.")
    ] = False,
    overwrite: Overwrite = False,
    model: Annotated[Path | None, Option(rich_help_panel=_PANEL)] = None,
    site: Annotated[str | None, Option(rich_help_panel=_PANEL)] = None,
    context: Annotated[Context | None, Option(rich_help_panel=_PANEL)] = None,
    background: Annotated[Path | None, Option(rich_help_panel=_PANEL)] = None,
    detectors: Annotated[list[Path] | None, Option(metavar="A B C [D]", rich_help_panel=_PANEL)] = None,
    calibration: Annotated[Path | None, Option(rich_help_panel=_PANEL)] = None,
    rate: Annotated[float | None, Option(metavar="HZ", rich_help_panel=_PANEL)] = None,
    min_snr: Annotated[float | None, Option(metavar="DB", rich_help_panel=_PANEL)] = None,
    positions: places.Positions = None,
    refined_positions: places.RefinedPositions = None,
    video: places.Video = None,
    reference_frame: places.ReferenceFrame = None,
    picture: places.Picture = None,
) -> None:
    """Write a page of findings and their pictures: for a recording, a record for the hospital."""
    from flimcart.recording.reader import is_meant_as_recording

    if is_meant_as_recording(recording):
        from flimcart_tools.theatre.report.folder import write_report

        instrument_options = (model, site, context, background, detectors or None, calibration, rate, min_snr)
        place_options = (positions, refined_positions, video, reference_frame, picture)
        if any(option is not None for option in (*instrument_options, *place_options)):
            raise InputError(
                f"{recording}: a recording's report gives what the cart found: leave out the lab's options"
            )
        written = write_report(recording, out, dicom=dicom, overwrite=overwrite, afresh=afresh)
    else:
        from flimcart_tools.lab.analysis.request import Request
        from flimcart_tools.lab.report.page import write_scan_report

        if dicom:
            raise InputError(f"{recording}: --dicom needs a recording, which says who the patient is")
        request = Request(
            scan=recording,
            model=model,
            site=site,
            context=context,
            background=background,
            detectors=detectors or (),
            calibration=calibration,
            rate=rate,
            min_snr=min_snr,
            positions=positions,
            refined_positions=refined_positions,
            video=video,
            reference_frame=reference_frame,
        )
        written = write_scan_report(request, picture, out, overwrite=overwrite)
    for path in written:
        print(f"Wrote {path}")
