"""How small a patch this scan could have missed, found by planting cancer in the scan itself.

At places spread over the assessed tissue, cancer's contrast is added to a window of each size in turn, and
the window is weighed again. So the limit reflects this scan's own gaps, noise and texture.
"""

from collections.abc import Sequence

import numpy as np

from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.evidence.windows import less_healthy_kinds
from flimcart_findings.geometry.survey import WIDEST_GAP_CELLS
from flimcart_findings.points import Floats, Mask
from flimcart_findings.rule import WINDOW_HALVES, Rule

FLAGGED_SHARE = 0.9

_PLANTINGS = 300
_BEST_OF_SEVERAL = 0.7  # added to a strength: the search takes the best of a patch's many windows
_SOFTNESS = 0.02  # of the share flagged
_CONTRAST_VARIES = 0.15  # between patients, as the standard deviation of its logarithm
_CANCER_TEXTURE = 0.6  # how a patch's mean departs from the contrast, in whitened standard deviations
# A real patch is ragged, has a blurred edge, and does not lie squarely in a window.
_WIDTH_OVER_WINDOW = 2.0


def limit_px(evidence: Evidence, assessed: Sequence[Mask], has_light: bool) -> float | None:
    """None if no patch would be flagged 9 times in 10. `assessed` is over each of the evidence's plots."""
    contrasts = _contrasts(evidence.rule, has_light)
    total = sum(np.count_nonzero(mask) for mask in assessed)
    flagged, cell_px = [], 0.0
    for departures, mask in zip(evidence.departures, assessed, strict=True):
        cells = np.flatnonzero(mask)
        count = round(_PLANTINGS * len(cells) / max(total, 1))
        if not count:
            continue
        at = np.column_stack(np.divmod(cells[np.arange(count) * len(cells) // count], mask.shape[1]))
        by_size = []
        for size in range(len(WINDOW_HALVES)):
            windows = departures.windows(size, at)
            planted = windows._replace(middle=windows.middle + contrasts[:count])
            strengths = evidence.strengths(size, planted) + _BEST_OF_SEVERAL
            passes = strengths >= evidence.doubt_thresholds(departures, size, at)
            by_size.append(passes & (windows.weight > 1e-3))
        # The edge of a large patch fills smaller windows too.
        flagged.append(np.logical_or.accumulate(by_size))
        cell_px = max(cell_px, departures.cells.plot.cell_px)
    if not flagged:
        return None
    shares = np.hstack(flagged).mean(axis=1)
    if shares[-1] < FLAGGED_SHARE:
        return None
    # Each size adds its step in width as far as it falls short. A hard cut would jump between like scans.
    shortfalls = 1 / (1 + np.exp((shares - FLAGGED_SHARE) / _SOFTNESS))
    log_widths = np.log(2 * np.array(WINDOW_HALVES) + 1)
    width_cells = np.exp(log_widths[0] + shortfalls[:-1] @ np.diff(log_widths))
    return float(max(_WIDTH_OVER_WINDOW * width_cells, WIDEST_GAP_CELLS) * cell_px)


def _contrasts(rule: Rule, has_light: bool) -> Floats:
    """The departures of as many different cancers. They are the same for every scan."""
    rng = np.random.default_rng(0)
    contrasts = np.outer(np.exp(rng.normal(0, _CONTRAST_VARIES, _PLANTINGS)), rule.contrast)
    contrasts += rng.normal(0, _CANCER_TEXTURE, contrasts.shape)
    if not has_light:
        features = rule.centre + rule.in_features(contrasts)
        features[:, rule.features.always_known :] = np.nan
        contrasts = rule.whitened(features)
    # The search takes healthy kinds off every cell, so a cancer that one of them explains is not flagged.
    return less_healthy_kinds(contrasts, rule)
