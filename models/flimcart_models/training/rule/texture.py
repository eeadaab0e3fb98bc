"""Measures how healthy tissue varies at each size of window, which is what a region must stand out from.

A window's surround foretells part of its middle: that share is the carry. What is left is the residual,
whose covariance is the texture. A residual varies more where points are few, and a non-negative regression
on `Windows.terms` says how much more.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from flimcart_findings import Rule
from flimcart_findings.evidence.amplitudes import amplitudes_of
from flimcart_findings.evidence.level import level_of
from flimcart_findings.evidence.strengths import noise_of, strengths_of
from flimcart_findings.evidence.windows import Departures, Windows, squared_lengths
from flimcart_findings.points import Integers
from flimcart_findings.rule import WINDOW_HALVES
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import spread_sample
from flimcart_models.training.rule.tissue import PartOfScan
from flimcart_models.training.thresholds import usual_strength

_SCAN_WINDOWS = 400  # of each size
_LEAST_WINDOWS = 30
# A window beyond both this many times the median square, and this quantile, does not shape the texture.
_WILD_SQUARE = 6.0
_WILD_QUANTILE = 0.9
_MOST_CARRY = 0.95
_RIDGE = 0.1  # of the mean variance, so that no direction seems not to vary
_LEAST_VARIANCE = 1e-3
_LEAST_CONSTANT_SHARE = 0.2  # of the variance, that no number of points takes away
_LEAST_CONSTANT = 0.01
_WIDENING = 1.15
_MOST_WIDENINGS = 20


class _Texture(NamedTuple):
    """One window size's part of the rule's fields of these names."""

    carry: float
    textures: Floats
    variance_terms: Floats
    usual_spread: float


def with_texture(rule: Rule, scans: Sequence[PartOfScan]) -> Rule:
    """The rule, with its noise and its texture at every size measured on these healthy scans."""
    plots: list[Departures] = []
    scan_of_plot: list[int] = []
    for number, scan in enumerate(scans):
        level = level_of(scan.sample, rule).offset
        for cells in scan.plots:
            plots.append(Departures(cells, level, rule))
            scan_of_plot.append(number)

    by_size: list[_Texture] = []
    for size in range(len(WINDOW_HALVES)):
        by_plot = [
            plot.windows(size, spread_sample(plot.search_places(size), _SCAN_WINDOWS)) for plot in plots
        ]
        windows = Windows._make(np.concatenate(field) for field in zip(*by_plot, strict=True))
        if by_size and len(windows.at) < _LEAST_WINDOWS:
            # Scans too small to fill a size say nothing of it, so it takes the last size's texture.
            by_size.append(by_size[-1])
        else:
            scan_of_window = np.repeat(scan_of_plot, [len(own.at) for own in by_plot])
            by_size.append(_texture_of(windows, scan_of_window, size, rule))
    return replace(
        rule,
        noise=float(np.median([noise_of(scan.calls, rule) for scan in scans])),
        carry=np.array([own.carry for own in by_size]),
        textures=np.array([own.textures for own in by_size]),
        variance_terms=np.array([own.variance_terms for own in by_size]),
        usual_spread=np.array([own.usual_spread for own in by_size]),
    )


def _texture_of(windows: Windows, scan_of_window: Integers, size: int, rule: Rule) -> _Texture:
    # Cancer that pathology missed must not pass for texture.
    squares = squared_lengths(windows.middle)
    median, high = np.quantile(squares, [0.5, _WILD_QUANTILE])
    tame = squares <= max(_WILD_SQUARE * median, high)
    middle = windows.middle[tame]
    surround = windows.surround[tame]
    carry = float(np.clip((middle * surround).sum() / ((surround**2).sum() + 1), 0, _MOST_CARRY))

    residuals = windows.middle - carry * windows.surround
    covariance = residuals[tame].T @ residuals[tame] / tame.sum()
    ridge = _RIDGE * np.trace(covariance) / len(covariance) + _LEAST_VARIANCE
    covariance += ridge * np.eye(len(covariance))

    amplitudes, variance = amplitudes_of(residuals, covariance, rule)
    spreads = amplitudes[tame] ** 2 / variance
    coefficients, _ = nnls(windows.terms[tame], spreads)
    coefficients[0] = max(coefficients[0], _LEAST_CONSTANT_SHARE * spreads.mean(), _LEAST_CONSTANT)

    # Real tissue has heavier tails at some sizes than at others. One such size must not blind the rest.
    scan_starts = np.flatnonzero(np.diff(scan_of_window, prepend=-1))
    for _ in range(_MOST_WIDENINGS):
        strengths = strengths_of(amplitudes, variance * windows.terms @ coefficients, size, rule)
        if np.median(np.maximum.reduceat(strengths, scan_starts)) <= usual_strength(rule):
            break
        coefficients *= _WIDENING
    usual_spread = float(np.median(spreads / (windows.terms[tame] @ coefficients)))
    return _Texture(carry, covariance, coefficients, usual_spread)
