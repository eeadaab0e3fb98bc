"""The page, its JSON and its maps. The findings are those of `flimcart analyze --regions`."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from flimcart.drawing.captions import Picture
from flimcart_findings import Finding
from flimcart_kernel import InputError
from flimcart_tools.files.output import note
from flimcart_tools.files.writing.kinds import json_with, stamped
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.files.writing.pages import write_page
from flimcart_tools.files.writing.pictures import picture_uri, write_png
from flimcart_tools.files.writing.tables import write_json_rows
from flimcart_tools.lab.analysis.analyze_file import run_through
from flimcart_tools.lab.analysis.blocks import Analysis
from flimcart_tools.lab.analysis.request import Request
from flimcart_tools.lab.analysis.results.kept_points import KeptPoints
from flimcart_tools.lab.analysis.results.outcome import failure
from flimcart_tools.lab.analysis.results.regions_file import findings_of, regions_of
from flimcart_tools.lab.report.maps import Backdrop, blank_backdrop, draw_maps

MAX_SCANS = 50


def write_scan_report(request: Request, picture: Path | None, folder: Path, *, overwrite: bool) -> list[Path]:
    """Write the report into `folder`, with its maps over `picture` if there is one. Returns its files."""
    outputs = Outputs("report", [*request.inputs, picture], overwrite=overwrite)
    page = outputs.claim(folder / "report.html", stamped)
    data = outputs.claim(folder / "report.json", json_with("findings", "placed_calls"))
    if picture and request.table:
        request.table.require_pixels()
    with request.open() as analysis:
        if len(np.unique(analysis.identities().scans)) > MAX_SCANS:
            raise InputError(
                f"{request.scan}: it is past a report's limit of {MAX_SCANS} scans; see `flimcart analyze`"
            )
        frame = request.place_files.picture(picture)
        places_px = request.places_px(analysis)
        kept = KeptPoints(analysis, places_px)
        statuses = run_through(analysis, places_px, None, [kept.add])
        findings = findings_of(analysis, kept)
        caveats = [each.rstrip(".") for each in (*analysis.caveats(), failure(analysis, statuses)) if each]
    placed = analysis.placed()
    if placed and frame is not None:
        caveats += placed.reference_notes()
    if not request.model:
        caveats.append("with no --model there are lifetimes, but no calls and no verdict")

    written = [page.path, data.path]
    scans = []
    for scan, finding in findings.items():
        rows = kept.scans[scan]
        maps = _maps(analysis, frame, kept, scan, finding)
        for name, drawn in maps.items():
            output = outputs.claim(folder / f"scan-{scan}-{name}.png", stamped)
            write_png(output, drawn)
            written.append(output.path)
        scans.append(
            {
                "number": scan,
                "finding": finding,
                "maps": {name: picture_uri(drawn) for name, drawn in maps.items()},
                "regions": _region_rows(finding),
                "points": [["Status", "Points"], *Counter(kept.status[rows].tolist()).most_common()],
            }
        )
    write_json_rows(data, regions_of(analysis, kept, findings))
    sources = [[path.name] for path in (*request.inputs, picture) if path]
    write_page(
        page,
        "lab/report/report.html",
        title=f"Report on {request.scan.name}",
        simulated=analysis.simulated,
        caveats=[each[:1].upper() + each[1:] for each in caveats],
        scans=scans,
        files=[["Made from"], *sources],
    )
    for caveat in caveats:
        note(f"{request.scan}: {caveat}.")
    return written


def _maps(
    analysis: Analysis, frame: Picture | None, kept: KeptPoints, scan: int, finding: Finding
) -> dict[str, Picture]:
    """One scan's pictures by name. There are none if it has no places."""
    placed = analysis.placed()
    rows = kept.scans[scan]
    points = kept.points(rows)
    if not (placed and points.placed.any()):
        return {}
    if frame is None:
        backdrop = blank_backdrop(points.xy_px)
    else:
        backdrop = Backdrop(frame, placed.in_reference()[rows], placed.in_reference)
    return draw_maps(backdrop, points, finding, analysis.simulated)


def _region_rows(finding: Finding) -> list[list[Any]]:
    named = [(f"Region {number}", region) for number, region in enumerate(finding.regions, 1)]
    named += [("Doubtful", region) for region in finding.doubtful]
    rows: list[list[Any]] = [["", "Across", "Points called cancer", "Lifetimes, ns", "May be larger"]]
    scale = finding.mm_per_px
    for name, region in named:
        across = f"{region.diameter * scale:.1f} mm" if scale else f"{region.diameter:.0f} px"
        called = f"{region.cancer_points} of {region.points}"
        lifetimes = ", ".join(f"{each:.2f}" for each in region.lifetimes_ns)
        rows.append([name, across, called, lifetimes, "yes" if region.is_open else "no"])
    return rows
