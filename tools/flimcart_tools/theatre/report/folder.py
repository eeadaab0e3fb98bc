"""Writes a recording's report into a folder: the page, report.json, and any DICOM files."""

import json
from dataclasses import replace
from pathlib import Path

from flimcart.recording.reader import Recording
from flimcart_kernel import InputError
from flimcart_tools.files.writing.kinds import json_with, stamped
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.tables import write_json
from flimcart_tools.theatre.report.contents import Report, read_report
from flimcart_tools.theatre.report.page import write_report_page


def write_report(
    recording: Path, folder: Path, *, dicom: bool, overwrite: bool, afresh: bool = False
) -> list[Path]:
    """Write the page, report.json and any DICOM files into `folder`. Returns their paths."""
    if dicom:
        try:
            from flimcart_tools.theatre.report.dicom import dicom_files, require_fits
        except ModuleNotFoundError as error:
            raise InputError('--dicom needs highdicom: run pip install ".[dicom]" in the clone') from error
        with Recording(recording) as opened:
            require_fits(opened.identity)
    outputs = Outputs("report", [recording], overwrite=overwrite)
    page = outputs.claim(folder / "report.html", stamped)
    data = outputs.claim(folder / "report.json", json_with("software", "verdict", "timeline"))
    report = read_report(recording, afresh=afresh)
    files = dicom_files(report, page.stamp) if dicom else {}
    claimed = {outputs.claim(folder / name, stamped): content for name, content in files.items()}
    stale = _earlier_dicom(data) if dicom or _is_of_another_case(data, report) else []
    write_report_page(report, page)
    write_json(data, report.contents)
    for output, content in claimed.items():
        output.write_bytes(content)
    for path in stale:
        if path.name not in files:
            path.unlink()  # or it would be sent to the archive with this report
    return [output.path for output in (page, data, *claimed)]


def _earlier_dicom(data: Output) -> list[Path]:
    """The files that an earlier report left in the folder."""
    folder = data.path.parent
    paths = [*folder.glob("scan-*.dcm"), *folder.glob("findings.dcm")]
    return [path for path in paths if stamped(replace(data, path=path))]


def _is_of_another_case(data: Output, report: Report) -> bool:
    if not (data.path.is_file() and data.kind(data)):
        return False
    earlier = json.loads(data.path.read_bytes())
    return any(earlier.get(name) != report.contents[name] for name in ("identity", "recorded_utc"))
