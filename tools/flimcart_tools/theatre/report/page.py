"""Puts a report's contents into the words and tables of report.html."""

from flimcart.case.case_finding import size_words
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.files.writing.pages import write_page
from flimcart_tools.files.writing.pictures import picture_uri
from flimcart_tools.theatre.report.contents import Fields, Report
from flimcart_tools.theatre.report.timeline import in_words

_ENDS = {
    None: "the recording breaks off, or the link was lost",
    "footswitch": "footswitch released",
    "no_tissue": "no tissue under the probe",
    "dose_limit": "too long on one spot",
}
_IDENTITY = {
    "patient_id": "Patient ID",
    "accession_number": "Accession number",
    "site": "Site",
    "side": "Side",
    "operator": "Operator",
}
_LOSSES = {
    "points": "Points measured, but not recorded",
    "shots": "Laser shots that the box missed",
    "box_frames": "Video frames that the box skipped",
    "recorder_frames": "Video frames that the host was too slow to record",
    "idle_frames": "Video frames left out, as they show no scanned tissue",
    "link_messages": "Messages lost or damaged on the link",
    "recorder_messages": "Messages that the disk was too slow for",
}
_MOST_UNASSESSED = 5  # the largest are listed


def write_report_page(report: Report, output: Output) -> None:
    """Each table is a list of rows, whose first holds the headings."""
    contents = report.contents
    scans = []
    for scan, picture in zip(contents["scans"], report.pictures, strict=True):
        uri = None if picture is None else picture_uri(picture)
        scans.append(_scan(scan, contents) | {"picture": uri})
    write_page(
        output,
        "theatre/report/report.html",
        title=f"Fluorescence lifetime scans of {contents['recording']}",
        simulated=contents["simulated"],
        about=_about(contents),
        flaws=contents["flaws"],
        cases=[case | {"earlier": _earlier_regions(case)} for case in contents["cases"]],
        summary=_summary(scans),
        scans=scans,
        marks=_marks(contents["marks"]),
        timeline=_timeline(contents["timeline"]),
        losses={_LOSSES[name]: f"{count:,}" for name, count in contents["losses"].items()},
        instruments=contents["instruments"],
    )


def _summary(scans: list[Fields]) -> list[list[str]]:
    rows = [["Scan", "Time", "Finding"]]
    for scan in scans:
        rows.append([scan["title"], scan["time"], scan["line"]])
    return rows


def _marks(marks: list[Fields]) -> list[list[str]]:
    rows = [["Mark", "Scan", "Time", "Text"]]
    for mark in marks:
        rows.append([mark["mark"], mark["scan"] or "", _time(mark["time_s"]), mark["text"]])
    return rows


def _timeline(events: list[Fields]) -> list[list[str]]:
    rows = [["Time", "What", "Detail"]]
    for event in events:
        rows.append([_time(event["time_s"]), in_words(event["kind"]), event["text"]])
    return rows


def _about(contents: Fields) -> dict[str, str]:
    recorded = contents["recorded_utc"] or "the date has been removed"
    return {
        **{_IDENTITY[name]: value for name, value in contents["identity"].items() if value},
        "Recorded": recorded.replace("T", " ").replace("+00:00", " UTC"),
        "Times below": "minutes and seconds from then",
        "Case": ", ".join(case["case"] for case in contents["cases"]),
        "Cart": f"{contents['cart']['serial']}, firmware {contents['cart']['firmware']}",
    }


def _earlier_regions(case: Fields) -> list[list[str]]:
    rows = [["Found by", "Size", "Afterwards"]]
    for each in case["earlier_regions"]:
        what = f"region {each['region']}" if each["region"] else "a doubtful place"
        size = size_words(each["diameter_mm"], 0) if each["diameter_mm"] else "no scale"
        by_scan = f", as of scan {each['by_scan']}" if each["by_scan"] else ""
        rows.append([f"Scan {each['scan']}, {what}", size, f"{each['words']}{by_scan}"])
    return rows


def _scan(scan: Fields, contents: Fields) -> Fields:
    several_cases = len(contents["cases"]) > 1
    name = f"Case {scan['case']}, scan" if several_cases else "Scan"
    return scan | {
        "title": f"{name} {scan['scan']}: {scan['context']}",
        "time": _time(scan["sweeps"][0]["time_s"] if scan["sweeps"] else None),
        "caption": f"The video at {_time(scan['picture_time_s'])}, with the scan's finding.",
        "regions": _regions(scan, contents["wavelengths_nm"]),
        "coverage": _coverage(scan),
        "points": _points(scan["points"]),
        "sweeps": _sweeps(scan["sweeps"]),
    }


def _sweeps(sweeps: list[Fields]) -> list[list[str]]:
    rows = [["Began", "Seconds", "Ended by"]]
    for sweep in sweeps:
        ended_by = _ENDS.get(sweep["end"], in_words(sweep["end"]))
        rows.append([_time(sweep["time_s"]), f"{sweep['seconds']:.1f}", ended_by])
    return rows


def _regions(scan: Fields, wavelengths_nm: list[float]) -> list[list[str]]:
    bands = " / ".join(f"{nm:g}" for nm in wavelengths_nm)
    lifetimes = f"Mean lifetimes (ns), at {bands} nm" if bands else "Mean lifetimes (ns)"
    rows = [["Region", "Diameter", "Border", "Points", "Called cancer", lifetimes]]
    for each in scan["regions"] + scan["doubtful"]:
        rows.append(
            [
                str(each["region"] or "doubtful"),
                size_words(each["diameter_mm"], each["diameter_px"]),
                "open: it may be larger" if each["open"] else "closed",
                f"{each['points']:,}",
                f"{each['cancer_points'] / max(each['points'], 1):.0%}",
                " / ".join("none" if ns is None else f"{ns:.2f}" for ns in each["lifetimes_ns"]),
            ]
        )
    return rows


def _coverage(scan: Fields) -> dict[str, str]:
    """The coverage's table. A scan that was not assessed has none: a share would read as reassurance."""
    if scan["verdict"] == "not_assessed":
        return {}
    coverage = scan["coverage"]
    facts = {
        "Of": f"the {in_words(coverage['of'])}",
        "Assessed": f"{int(100 * coverage['called'])}%",  # rounded down, so that 100% leaves nothing out
        "Measured, with no call": f"{coverage['no_call']:.0%}",
        "Missed by the probe": f"{coverage['gaps']:.0%}",
    }
    largest = scan["unassessed"][:_MOST_UNASSESSED]
    if largest:
        facts["Largest unassessed parts"] = ", ".join(
            f"{size_words(each['diameter_mm'], each['diameter_px'])}: {in_words(each['why'])}"
            for each in largest
        )
    return facts


def _points(points: Fields) -> dict[str, str]:
    outcomes = dict(points["outcomes"])
    counts = {"Measured": points["measured"]}
    for call in ("healthy", "cancer"):
        counts[f"Called {call}"] = outcomes.pop(call, 0)
    for status, count in outcomes.items():
        counts["Lifetimes only" if status == "ok" else f"No call: {in_words(status)}"] = count
    earlier = points["measured"] - sum(points["outcomes"].values())
    if earlier:
        counts["From before this recording"] = earlier
    counts["Not placed"] = points["measured"] - points["placed"]
    counts["Of those, called cancer"] = points["unplaced_cancer"]
    return {name: f"{count:,}" for name, count in counts.items()}


def _time(time_s: float | None) -> str:
    if time_s is None:
        return "earlier"
    minutes, seconds = divmod(round(time_s), 60)
    return f"{minutes}:{seconds:02}"
