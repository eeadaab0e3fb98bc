"""From what the search saw to a verdict, and its reason in words."""

from dataclasses import dataclass, replace

from flimcart_findings.finding import Cause, Finding, Verdict

AMBIGUOUS_LEVEL = (
    "The whole scan is somewhat like cancer: outline the cavity, and scan healthy tissue outside it too."
)

_LEAST_AREA_CELLS = 480  # assessed: a disc 100 px across, or 6 mm
_LEAST_OF_CAVITY = 0.25
_LEAST_ASSESSED = 0.35  # of the area scanned
_LEAST_PLACED = 0.5  # of the calls


@dataclass(frozen=True)
class Circumstances:
    """What bears on whether a scan can be judged. Areas are in cells, whose size follows any scale."""

    calls: int
    blood_points: int
    points: int
    cut_short: bool
    unlike_training: str | None = None  # the likely cause
    scanned_cells: float = 0.0
    assessed_cells: float = 0.0
    blood_cells: float = 0.0
    no_call_cells: float = 0.0
    assumed: str | None = None  # the contrast behind the limit


def judged(finding: Finding, scan: Circumstances) -> Finding:
    """The finding, with its verdict, cause and reason. The first case that fits decides."""
    if scan.unlike_training:
        reason = f"The scan is unlike every training patient: {scan.unlike_training}."
        finding = replace(finding, regions=(), doubtful=(), unplaced_suspect=False)
        return _not_assessed(finding, Cause.UNLIKE_TRAINING, reason)
    if finding.regions:
        return replace(finding, verdict=Verdict.SUSPICIOUS, reason=_suspicious_reason(finding))
    obstacle = _obstacle(finding, scan)
    if obstacle:
        cause, reason = obstacle
        return _not_assessed(finding, cause, reason)
    if finding.doubtful:
        count = len(finding.doubtful)
        places = "1 place is doubtful: scan it" if count == 1 else f"{count} places are doubtful: scan them"
        return replace(finding, verdict=Verdict.DOUBTFUL, reason=f"No region, but {places} again.")
    if finding.limit_px is None:
        reason = (
            "No patch would have been flagged 9 times in 10: the scan is too noisy for this model, or the "
            "model's healthy tissue is too like cancer."
        )
        return _not_assessed(finding, Cause.TOO_NOISY, reason)
    share = finding.coverage.called
    if finding.of_cavity and share < _LEAST_OF_CAVITY:
        # It keeps its limit, since it may be the rescan of a cut, and settle a region.
        reason = f"Only {share:.0%} of the cavity was assessed."
        return replace(finding, verdict=Verdict.NOT_ASSESSED, cause=Cause.PART_OF_CAVITY, reason=reason)
    whole = "the cavity" if finding.of_cavity else "the area scanned"
    reason = f"Nothing found over {_length(finding, finding.limit_px)}, in {share:.0%} of {whole}"
    if scan.assumed:
        reason += f", assuming that {scan.assumed}"
    return replace(finding, verdict=Verdict.NOTHING_FOUND, reason=f"{reason}.")


def _suspicious_reason(finding: Finding) -> str:
    largest = finding.regions[0]
    count = len(finding.regions)
    what = "1 suspicious region," if count == 1 else f"{count} suspicious regions, the largest"
    reach = ", and open where the scan did not close it" if largest.is_open else ""
    return f"{what} {_length(finding, largest.diameter)} across{reach}."


def _obstacle(finding: Finding, scan: Circumstances) -> tuple[Cause, str] | None:
    """The first thing that keeps a scan with no region from being judged, with its reason."""
    missed_cells = scan.scanned_cells - scan.assessed_cells
    is_thin = scan.assessed_cells < _LEAST_ASSESSED * scan.scanned_cells
    is_mostly_blood = scan.blood_points > scan.points / 2
    if is_mostly_blood or (is_thin and scan.blood_cells > missed_cells / 2):
        return Cause.BLOOD, "Most of the scan is under blood: rinse, and scan again."
    if not scan.calls:
        reason = "No point has a call." if scan.points else "The scan has no points."
        return Cause.NO_CALLS, reason
    if finding.unplaced_points > (1 - _LEAST_PLACED) * scan.calls:
        return Cause.UNPLACED, f"{finding.unplaced_points} of {scan.calls} calls have no place on the tissue."
    if scan.cut_short:
        return Cause.CUT_SHORT, "The scan was cut short: resume it, or scan again."
    if is_thin and scan.no_call_cells > missed_cells / 2:
        return Cause.NO_CALLS, "Most of the area scanned gave no calls: see the points' statuses."
    if is_thin:
        return Cause.TOO_SPARSE, "The scan is too sparse: its passes or its points lie too far apart."
    if scan.assessed_cells < _LEAST_AREA_CELLS:
        hint = "" if finding.mm_per_px else " Places are read as pixels at 720p."
        return Cause.TOO_SMALL, f"The area assessed is too small to judge.{hint}"
    if finding.unplaced_suspect and not finding.doubtful:
        return Cause.UNPLACED, "Some calls that look like cancer have no place on the tissue: scan again."
    return None


def _not_assessed(finding: Finding, cause: Cause, reason: str) -> Finding:
    return replace(finding, verdict=Verdict.NOT_ASSESSED, cause=cause, reason=reason, limit_px=None)


def _length(finding: Finding, length_px: float) -> str:
    if finding.mm_per_px is None:
        return f"{length_px:.0f} px"
    length_mm = length_px * finding.mm_per_px
    return f"{length_mm:.1f} mm" if length_mm < 10 else f"{length_mm:.0f} mm"
