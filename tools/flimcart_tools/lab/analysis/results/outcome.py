"""When an analysis has failed as a whole, though every row was written."""

from collections import Counter

from flimcart_tools.lab.analysis.blocks import INCOMPLETE, LOST, NAN_SAMPLES, NO_SHOTS, Analysis

_LIKELY_CAUSES = {
    "weak": "was the probe on tissue, and is each channel's gain high enough? --min-snr lowers the gate",
    "saturated": "the gain was too high, or the file's samples are not in volts",
    "bad_fit": "are the detector files, the background and the time step those of this scan?",
    "iteration_limit": "are the detector files those of this scan?",
    "unstable": "the shots of a point disagree: check the trigger, and the laser rate (--rate)",
    "interference": "an electrosurgical unit or other source disturbed every point",
    "blood": "the tissue was under blood, or the model knows another cart's spectrum",
    "no_lifetime": "each row needs a lifetime above zero in every channel",
    "untrusted": "the cart's dye check was absent, failed or expired when it was recorded",
    INCOMPLETE: "its records are empty, or it is too short to hold a whole point",
    LOST: "the recording lost every point",
    NO_SHOTS: "it was recorded without raw shots, so leave out the options that rescore it",
}


def failure(analysis: Analysis, statuses: Counter[str]) -> str | None:
    """Why the analysis failed, or None. `statuses` counts its points, once all have been read."""
    if statuses[NAN_SAMPLES]:
        return (
            f"{statuses[NAN_SAMPLES]} point(s) hold NaN or infinite samples; "
            f"they have the status {NAN_SAMPLES}, and the other rows are good"
        )
    disagreement = analysis.disagreement()
    if disagreement:
        return disagreement
    if not statuses["ok"]:
        ((status, count),) = statuses.most_common(1)
        cause = _LIKELY_CAUSES.get(status, "only a point whose status is ok or empty is used")
        return f"no point is ok, and {count} of {analysis.points} are {status}: {cause}"
    return None
