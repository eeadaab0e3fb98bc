"""`flimcart analyze`: from any kind of scan to the table, the regions, the plot and the notes."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from flimcart_findings import Verdict
from flimcart_kernel import InputError
from flimcart_tools.files.output import note, progress
from flimcart_tools.files.tables.cells import WORKBOOK_SUFFIXES
from flimcart_tools.files.writing.kinds import json_with, stamped
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.pictures import claim_plot, write_figure
from flimcart_tools.files.writing.tables import write_json
from flimcart_tools.lab.analysis.blocks import Analysis
from flimcart_tools.lab.analysis.columns import Columns, Sink, tabulate
from flimcart_tools.lab.analysis.recorded.recording_analysis import RecordingAnalysis
from flimcart_tools.lab.analysis.regions_file import findings_of, regions_of
from flimcart_tools.lab.analysis.request import Request
from flimcart_tools.lab.analysis.results.outcome import failure
from flimcart_tools.lab.analysis.results.table_file import TableFile
from flimcart_tools.lab.analysis.scan_analysis import ScanAnalysis

_MOST_FINDINGS_TOLD = 20
_FOR_REGIONS_AND_PLOT = (
    "time_s",
    "status",
    "lifetime",
    "snr",
    "intensity",
    "score",
    "label",
    "scan",
    "x_px",
    "y_px",
    "piece",
)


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
    path = request.scan
    outputs = Outputs("analyze", request.inputs, overwrite=overwrite)
    if not (csv or mat):
        raise InputError("give --csv FILE for a row for every point, or --mat FILE for its curves too")
    if csv and csv.suffix.lower() in (".mat", *WORKBOOK_SUFFIXES):
        raise InputError(f"{csv}: --csv writes text: name the file .csv, or give --mat for MATLAB's format")
    if mat and mat.suffix.lower() != ".mat":
        raise InputError(f"{mat}: --mat writes MATLAB's format: name the file .mat, or give --csv for text")
    table_file = TableFile(request.table.own_columns if request.table else ())
    table_out = outputs.claim(csv, table_file.is_earlier_result) if csv else None
    mat_out = outputs.claim(mat, stamped) if mat else None
    regions_out = outputs.claim(regions, json_with("regions", "placed_calls")) if regions else None
    plot_out = claim_plot(outputs, plot) if plot else None
    with request.open() as analysis:
        recorded = request.is_recording
        placed = analysis.has_places() and (request.track or not recorded)
        if regions and not (request.model or recorded):
            raise InputError(f"{path}: regions need calls: give --model")
        if plot and not (recorded or isinstance(analysis, ScanAnalysis)):
            raise InputError(f"{path}: a points table has no waveforms to plot: leave out --plot")
        if plot_point is not None and not 0 <= plot_point < analysis.points:
            raise InputError(f"{path}: it has points 0 to {analysis.points - 1}, and no point {plot_point}")

        with ExitStack() as files:
            sinks = [files.enter_context(table_file.writer(table_out))] if table_out else []
            if mat_out:
                from flimcart_tools.lab.analysis.results.curves import matlab_writer  # it loads SciPy

                sinks.append(files.enter_context(matlab_writer(mat_out, analysis, table_file)))
            statuses, table = run_through(analysis, request, placed, sinks, keep=bool(regions or plot))
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        kind = "simulated points" if analysis.simulated else "points"
        note(f"Wrote {analysis.points} {kind} to {csv or mat}: {counts}.")
        calls = table_file.name_of("label")
        if request.model and calls != "label":
            note(f"{path}: its own label is kept, and the model's call is in {calls}.")
        for caveat in analysis.caveats():
            note(f"{path}: {caveat.rstrip('.')}.")
        failed = failure(analysis, statuses)
        if regions_out:
            unassessed = _write_regions(regions_out, analysis, table, placed)
            failed = failed or unassessed
        if plot_out and isinstance(analysis, ScanAnalysis | RecordingAnalysis):
            from flimcart_tools.lab.analysis.results.scan_plot import plot_scan

            write_figure(plot_out, plot_scan(analysis, path.name, table, plot_point))
    if failed:
        raise InputError(f"{path}: {failed}")


def run_through(
    analysis: Analysis, request: Request, placed: bool, sinks: Sequence[Sink], *, keep: bool
) -> tuple[Counter[str], Columns]:
    """Gives every block to each sink. Returns the statuses, and with `keep` what a finding needs."""
    statuses: Counter[str] = Counter()
    kept = []
    parts = tabulate(analysis, analysis.places_px() if placed else None, request.exponentials)
    with progress("Points", analysis.points) as advance:
        for block, columns in parts:
            for add in sinks:
                add(block, columns)
            statuses.update(dict(pl.Series(block.status).value_counts(sort=True).iter_rows()))
            if keep:
                kept.append(
                    {n: each.copy() for n, each in columns.items() if n.startswith(_FOR_REGIONS_AND_PLOT)}
                )
            advance(len(block.status))
    return statuses, {
        name: np.concatenate([each[name] for each in kept]) for name in (kept[0] if keep else ())
    }


def _write_regions(output: Output, analysis: Analysis, table: Columns, placed: bool) -> str | None:
    """Returns why, if no scan could be assessed."""
    findings = findings_of(analysis, table)
    write_json(output, regions_of(analysis, table, findings))
    for scan, finding in list(findings.items())[:_MOST_FINDINGS_TOLD]:
        note(f"Scan {scan}, {finding.verdict}: {finding.reason}")
    note(f"Wrote {len(findings)} finding(s) to {output.path}.")
    called = np.unique(table["scan"][np.isfinite(table["score"])]).tolist()
    if not all(analysis.rule(scan).is_trained for scan in called):
        note("The model is of an earlier format, so its findings rest on scores alone: train it again.")
    if any(finding.verdict != Verdict.NOT_ASSESSED for finding in findings.values()):
        return None
    if not placed:
        return (
            "regions need each point's place: from a recording's video, from --positions for a lab scan, "
            "or from x_px and y_px, or x_mm and y_mm, in a table"
        )
    return f"no scan could be assessed. {next(iter(findings.values())).reason.rstrip('.')}"
