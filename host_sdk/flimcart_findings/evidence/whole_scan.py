"""Weighs a scan that may be mostly cancer, which leaves it little healthy tissue to stand out from.

No window finds such a cancer, since each is like its surround. What gives it away is the scan's level, if
that lies further towards cancer than healthy patients' levels do. The scan is then not its own reference
either: windows are held against a level that a healthy patient could have.

A level that lies a little less far is ambiguous: a few healthy patients have it, and so do faint cancers.
More points on the same tissue cannot tell which. Tissue that the operator knows to be healthy can.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flimcart_findings.evidence.amplitudes import amplitudes_of, weights_along
from flimcart_findings.evidence.cells import Cells
from flimcart_findings.evidence.level import Level
from flimcart_findings.points import SCORE, Floats, is_cancer
from flimcart_findings.rule import Rule

_SUSPICIOUS_DEVIATIONS = 2.1  # of the level, among patients
_AMBIGUOUS_DEVIATIONS = 1.45
# A level's distance from the typical one, as a share of the learnt contrast. Under the first it says nothing.
# Up to the second it may be a faint cancer, where a few strong ones taught that contrast...
_LEAST_CONTRAST = 0.2
_FULL_CONTRAST = 0.4
_MOST_FAINT_DEVIATIONS = 1.5  # ...and so it is ambiguous, unless its texture is cancer's too
_DEVIATIONS_FOR_TEXTURE = 0.7  # added at twice the usual variance
_MOSTLY_CALLED = (0.6, 0.9)  # over this range of the share of cells that the box called cancer...
_DEVIATIONS_FOR_CALLS = (0.0, 0.15)  # ...this is added
_DEVIATIONS_FOR_BOTH = 1.2  # how much further out the level may lie, in a scan that shows both tissues


def whole_strength(level: Level, own_spread: float, plots: Sequence[Cells], rule: Rule) -> float:
    """The strength of the scan's being mostly cancer.

    `own_spread` is the variance of the scan's fine texture over the training scans'.
    """
    if not rule.between.any():
        return 0.0
    strength = _strength_of_offset(level.commonest, level, rule)
    # Cancer's texture is stronger than healthy tissue's.
    strength += _DEVIATIONS_FOR_TEXTURE * min(np.log2(own_spread), 1)
    if not rule.directed:
        # With no direction an odd level says less, so the box's calls have a say too.
        scores = np.concatenate([cells.readings[:, SCORE] for cells in plots])
        strength += np.interp(is_cancer(scores).mean(), _MOSTLY_CALLED, _DEVIATIONS_FOR_CALLS)
    return float(strength)


def is_ambiguous(strength: float, rule: Rule) -> bool:
    """Whether a scan of this `whole_strength` lies too far towards cancer to pass with no healthy reference.

    With no direction, too many healthy patients would.
    """
    if not rule.directed or not rule.between.any():
        return False
    return strength >= rule.suspicious - (_SUSPICIOUS_DEVIATIONS - _AMBIGUOUS_DEVIATIONS)


def plausible_level(level: Level, rule: Rule) -> Level:
    """The level, less any part of it towards cancer if no healthy patient lies so far off."""
    if not rule.between.any():
        return level
    allowance = _DEVIATIONS_FOR_BOTH if level.holds_two_tissues else 0
    if _strength_of_offset(level.offset, level, rule) - rule.suspicious < allowance:
        return level
    if not rule.directed:
        return replace(level, offset=np.zeros_like(level.offset))
    amplitude = level.offset @ weights_along(rule.contrast, level.commonest_doubt)
    return replace(level, offset=level.offset - amplitude * rule.contrast)


def _strength_of_offset(offset: Floats, level: Level, rule: Rule) -> float:
    """The scan as a whole is tried only once, so it is suspicious from a fixed rarity among patients."""
    (amplitude,), variance = amplitudes_of(offset[None], level.commonest_doubt, rule)
    if not rule.directed:
        # The cube root of a chi-squared variable is nearly normal (Wilson and Hilferty).
        spread = 2 / (9 * rule.features.dimensions)
        deviations = (amplitude ** (2 / 3) - 1 + spread) / np.sqrt(spread)
    elif amplitude > _FULL_CONTRAST:
        deviations = amplitude / np.sqrt(variance)
    elif amplitude > _LEAST_CONTRAST:
        deviations = min(amplitude / np.sqrt(variance), _MOST_FAINT_DEVIATIONS)
    else:
        deviations = 0.0
    return float(rule.suspicious + deviations - _SUSPICIOUS_DEVIATIONS)
