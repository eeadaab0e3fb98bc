"""How late a video is, from when the aiming laser blinked and which frames showed it.

Every delay is tried, in steps of a millisecond. For each, a frame should show the beam if the laser was lit
that long before its stamp. The delays at which the most frames agree form a range, whose middle is the
answer, provided that the range is narrow and both the lit and the dark frames agree well.

The box and the host both use this, each on its own clock.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAX_DELAY_NS = 500_000_000
DOUBLED_NS = 80_000_000  # equipment that raises a video's rate repeats a picture for less than this
FROZEN_NS = 150_000_000  # a video that repeats one picture for longer, when it should have changed, is frozen
EXPOSURES_NS = (0, 16_000_000, 32_000_000)
MIN_AGREEMENT = 0.85
STEP_NS = 1_000_000


def estimate_delay_ns(
    edges: Sequence[tuple[int, bool]], frames: Sequence[tuple[int, bool]], max_delay_ns: int = MAX_DELAY_NS
) -> int | None:
    """Return the time from light to frame stamp, or None if the frames do not show the blinks.

    `edges` has (time_ns, lit afterwards) for each switch of the laser, in order; before the first, the
    laser was in the other state. `frames` has (time_ns, beam seen), on the same clock, and should run to
    `max_delay_ns` past the last edge. One edge gives the delay to within a frame. Several, at uneven
    intervals, narrow that down and outvote frames in which the beam was hidden.
    """
    if not edges or not frames:
        return None
    origin_ns, lit_after_first = edges[0]
    edge_ns = np.array([time_ns - origin_ns for time_ns, _ in edges])
    lit = np.array([not lit_after_first] + [state for _, state in edges])  # before each edge, and after all
    frame_ns = np.array([time_ns - origin_ns for time_ns, _ in frames])
    near = (frame_ns > -max_delay_ns) & (frame_ns < edge_ns[-1] + 2 * max_delay_ns)
    frame_ns = frame_ns[near]
    seen = np.array([state for _, state in frames], bool)[near]
    if seen.all() or not seen.any():
        return None

    # Search past both limits, so that the range of best fits is not cut short and its middle is unbiased.
    delays_ns = np.arange(-max_delay_ns // 5, max_delay_ns * 6 // 5, STEP_NS)
    expected = _best_expectation(edge_ns, lit, frame_ns - delays_ns[:, None], seen)
    agree = expected == seen
    votes = agree.sum(axis=1)
    best = np.flatnonzero(votes == votes.max())
    middle = best[len(best) // 2]
    # Judge the lit and the dark frames apart: most frames are one or the other.
    groups = (seen, ~seen, expected[middle], ~expected[middle])
    fits = all(group.any() and agree[middle, group].mean() >= MIN_AGREEMENT for group in groups)
    bounded = best[0] > 0 and best[-1] < len(delays_ns) - 1
    narrow = (best[-1] - best[0]) * STEP_NS <= 2 * np.median(np.diff(frame_ns))
    if not (fits and bounded and narrow):
        return None
    delay_ns = int(delays_ns[middle])
    return max(delay_ns, 0) if delay_ns <= max_delay_ns else None


def _best_expectation(
    edge_ns: NDArray[np.int64], lit: NDArray[np.bool_], moments_ns: NDArray[np.int64], seen: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Whether each frame would show the beam, [delay, frame], with the exposure that fits best.

    A bright beam shows in a frame that was lit for any part of its exposure, which shortens the dark spells.
    """
    best = seen
    most_votes = -1
    for exposure_ns in EXPOSURES_NS:
        smeared_ns = np.sort(edge_ns + np.where(lit[1:], -exposure_ns // 2, exposure_ns // 2))
        expected = lit[np.searchsorted(smeared_ns, moments_ns, side="right")]
        votes = int((expected == seen).sum(axis=1).max())
        if votes > most_votes:
            best = expected
            most_votes = votes
        if votes == len(seen):
            break
    return best
