"""How small a patch this scan could have missed, found by planting cancer in the scan itself.

At places spread over the assessed tissue, cancer's contrast is added to a window of each size in turn, and
the window is weighed again. So the limit reflects this scan's own gaps, noise and texture.
"""

from collections.abc import Sequence

import numpy as np

from flimcart_findings.evidence.strengths import Evidence
from flimcart_findings.evidence.windows import Departures, less_healthy_kinds
from flimcart_findings.geometry.survey import WIDEST_GAP_CELLS
from flimcart_findings.points import Floats, Integers, Mask
from flimcart_findings.rule import WINDOW_HALVES, Rule

FLAGGED_SHARE = 0.9

_PLANTINGS = 300
_BEST_OF_SEVERAL = 0.7  # added to a strength: the search takes the best of a patch's many windows
_LEAST_POINTS = 2.5  # in the window: one or two readings alone are taken for wild ones, and drawn in
_SOFTNESS = 0.02  # of the share flagged
_CONTRAST_VARIES = 0.15  # between patients, as the standard deviation of its logarithm
_CANCER_TEXTURE = 0.6  # how a patch's mean departs from the contrast, in whitened standard deviations
# A real patch is ragged, has a blurred edge, and does not lie squarely in a window.
_WIDTH_OVER_WINDOW = 2.0


def limit_px(evidence: Evidence, assessed: Sequence[Mask]) -> float | None:
    """The width of a patch that would have been flagged 9 times in 10, or None if none would.

    `assessed` has a mask for each of the evidence's plots.
    """
    rule = evidence.rule
    has_every_feature = np.isfinite(rule.features.of(evidence.sample.readings)).all(axis=1)
    contrasts = _contrasts(rule, has_light=bool(has_every_feature.mean() > 0.5))
    assessed_cells = max(sum(np.count_nonzero(mask) for mask in assessed), 1)
    flagged = []
    cell_px = 0.0
    for departures, mask in zip(evidence.departures, assessed, strict=True):
        cells = np.flatnonzero(mask)
        plantings = round(_PLANTINGS * len(cells) / assessed_cells)
        if plantings:
            chosen = cells[np.arange(plantings) * len(cells) // plantings]
            at = np.column_stack(np.divmod(chosen, mask.shape[1]))
            flagged.append(_flagged_by_size(evidence, departures, at, contrasts[:plantings]))
            cell_px = max(cell_px, departures.cells.plot.cell_px)
    if not flagged:
        return None
    shares = np.hstack(flagged).mean(axis=1)
    if shares[-1] < FLAGGED_SHARE:
        return None
    return float(max(_WIDTH_OVER_WINDOW * _window_cells(shares), WIDEST_GAP_CELLS) * cell_px)


def _flagged_by_size(evidence: Evidence, departures: Departures, at: Integers, contrasts: Floats) -> Mask:
    """Whether the cancer planted at each of these cells is flagged, as [size, planting].

    The edge of a large patch fills smaller windows too, so what one size flags, all larger sizes do.
    """
    flagged = np.zeros((len(WINDOW_HALVES), len(at)), bool)
    for size, half in enumerate(WINDOW_HALVES):
        missed = np.flatnonzero(~flagged[size])
        if not len(missed):
            break
        windows = departures.windows(size, at[missed])
        planted = windows._replace(middle=windows.middle + contrasts[missed])
        strengths = evidence.strengths(size, planted) + _BEST_OF_SEVERAL
        is_strong = strengths >= evidence.doubt_thresholds(departures, size, at[missed])
        has_points = departures.points_in(at[missed], half) >= _LEAST_POINTS
        flagged[size:, missed] = is_strong & has_points
    return flagged


def _window_cells(shares: Floats) -> float:
    """The width of the window that flags enough, given the share of plantings that each size flags.

    Each size adds its step in width as far as it falls short. A hard cut would jump between like scans.
    """
    shortfalls = 1 / (1 + np.exp((shares - FLAGGED_SHARE) / _SOFTNESS))
    log_widths = np.log(2 * np.array(WINDOW_HALVES) + 1)
    return float(np.exp(log_widths[0] + shortfalls[:-1] @ np.diff(log_widths)))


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
