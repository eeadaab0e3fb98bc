"""`flimcart analyze`: from any kind of scan to the table, the regions, the plot and the notes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import numpy as np

from flimcart_findings import Verdict
from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.output import note, progress
from flimcart_tools.files.scan_kinds import WORKBOOK_SUFFIXES
from flimcart_tools.files.writing.kinds import json_with, stamped
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.pictures import claim_plot, write_figure
from flimcart_tools.files.writing.tables import write_json_rows
from flimcart_tools.lab.analysis.blocks import Analysis, WaveformAnalysis
from flimcart_tools.lab.analysis.columns import Sink, tabulate
from flimcart_tools.lab.analysis.request import Request
from flimcart_tools.lab.analysis.results.kept_points import KeptPoints
from flimcart_tools.lab.analysis.results.outcome import failure
from flimcart_tools.lab.analysis.results.regions_file import findings_of, regions_of
from flimcart_tools.lab.analysis.results.table_file import TableFile

_MOST_FINDINGS_TOLD = 20


def analyze_file(
    request: Request,
    csv: Path | None,
    regions: Path | None,
    plot: Path | None,
    plot_point: int | None,
    *,
    mat: Path | None,
    overwrite: bool,
) -> None:
    """Write each of these files that is named.

    Raises `InputError` before the work for bad input, and after it if the scan as a whole gave no result.
    """
    path = request.scan
    outputs = Outputs("analyze", request.inputs, overwrite=overwrite)
    _require_fitting_names(csv, mat)
    table_file = TableFile(request.own_columns)
    table_out = outputs.claim(csv, table_file.is_earlier_result) if csv else None
    mat_out = outputs.claim(mat, stamped) if mat else None
    regions_out = outputs.claim(regions, json_with("regions", "placed_calls")) if regions else None
    plot_out = claim_plot(outputs, plot) if plot else None

    with request.open() as analysis:
        if regions and not (request.model or request.is_recording):
            raise InputError(f"{path}: regions need calls: give --model")
        if plot and not isinstance(analysis, WaveformAnalysis):
            raise InputError(f"{path}: a points table has no waveforms to plot: leave out --plot")
        if plot_point is not None and not 0 <= plot_point < analysis.points:
            raise InputError(f"{path}: it has points 0 to {analysis.points - 1}, and no point {plot_point}")

        with ExitStack() as files:
            sinks = []
            if table_out:
                sinks.append(files.enter_context(table_file.writer(table_out)))
            if mat_out:
                from flimcart_tools.lab.analysis.results.matlab_file import matlab_writer  # it loads SciPy

                sinks.append(files.enter_context(matlab_writer(mat_out, analysis, table_file)))
            places_px = request.places_px(analysis)
            kept = KeptPoints(analysis, places_px) if regions or plot else None
            if kept:
                sinks.append(kept.add)
            statuses = run_through(analysis, places_px, request.exponentials, sinks)

        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        kind = "simulated points" if analysis.simulated else "points"
        note(f"Wrote {analysis.points} {kind} to {csv or mat}: {counts}.")
        calls = table_file.name_of("label")
        if request.model and calls != "label":
            note(f"{path}: its own label is kept, and the model's call is in {calls}.")
        for caveat in analysis.caveats():
            note(f"{path}: {caveat.rstrip('.')}.")

        failed = failure(analysis, statuses)
        if regions_out and kept:
            unassessed = _write_regions(regions_out, analysis, kept)
            failed = failed or unassessed
        if plot_out and kept and isinstance(analysis, WaveformAnalysis):
            from flimcart_tools.lab.analysis.results.scan_plot import plot_scan  # it loads Matplotlib

            write_figure(plot_out, plot_scan(analysis, path.name, kept, plot_point))
    if failed:
        raise InputError(f"{path}: {failed}")


def run_through(
    analysis: Analysis, places_px: Floats | None, exponentials: int | None, sinks: Sequence[Sink]
) -> Counter[str]:
    """Give every block and its columns to each sink. Returns how many points have each status."""
    statuses: Counter[str] = Counter()
    with progress("Points", analysis.points) as advance:
        for block, columns in tabulate(analysis, places_px, exponentials):
            for add in sinks:
                add(block, columns)
            statuses.update(block.status.tolist())
            advance(len(block.status))
    return statuses


def _require_fitting_names(csv: Path | None, mat: Path | None) -> None:
    if not (csv or mat):
        raise InputError("give --csv FILE for a row for every point, or --mat FILE for its curves too")
    if csv and csv.suffix.lower() in (".mat", *WORKBOOK_SUFFIXES):
        raise InputError(f"{csv}: --csv writes text: name the file .csv, or give --mat for MATLAB's format")
    if mat and mat.suffix.lower() != ".mat":
        raise InputError(f"{mat}: --mat writes MATLAB's format: name the file .mat, or give --csv for text")


def _write_regions(output: Output, analysis: Analysis, kept: KeptPoints) -> str | None:
    """Write the findings and tell the user of them. Returns the reason if no scan could be assessed."""
    findings = findings_of(analysis, kept)
    write_json_rows(output, regions_of(analysis, kept, findings))
    for scan, finding in islice(findings.items(), _MOST_FINDINGS_TOLD):
        note(f"Scan {scan}, {finding.verdict}: {finding.reason}")
    note(f"Wrote {len(findings)} finding(s) to {output.path}.")
    called = [scan for scan, rows in kept.scans.items() if np.isfinite(kept.scores[rows]).any()]
    if not all(analysis.rule(scan).is_trained for scan in called):
        note("The model is of an earlier format, so its findings rest on scores alone: train it again.")
    if any(finding.verdict != Verdict.NOT_ASSESSED for finding in findings.values()):
        return None
    if not kept.has_places:
        return (
            "regions need each point's place: from a recording's video, from --positions for a lab scan, "
            "or from x_px and y_px, or x_mm and y_mm, in a table"
        )
    first = next(iter(findings.values()))
    return f"no scan could be assessed. {first.reason.rstrip('.')}"
