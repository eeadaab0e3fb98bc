"""Weighs each window of a scan: how much likelier it is to be cancer than healthy tissue.

A window's residual is measured as one amplitude. The variance that healthy tissue would give that amplitude
allows for the points that are really there, their noise, how coarse this scan's own texture is, and the doubt
in its level. The two give a log-likelihood ratio, and the strength is that ratio as about a number of
standard deviations. A scan has many small windows and few large ones, so a large one needs less evidence.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flimcart_findings.evidence.amplitudes import Gauge
from flimcart_findings.evidence.cells import SAMPLED_STEPS, Calls, Cells
from flimcart_findings.evidence.level import Level, Sample, level_of
from flimcart_findings.evidence.whole_scan import plausible_level, whole_strength
from flimcart_findings.evidence.windows import Departures, Windows, squared_lengths
from flimcart_findings.points import Floats, Integers, Mask
from flimcart_findings.rule import WINDOW_HALVES, Rule

LEAST_CONTRAST = 0.5  # of the learnt one: a fainter departure is no evidence, however sure it is

_NATS_FOR_SIZE = (0.0, 0.7, 1.1, 1.6, 2.1, 2.7, 3.8, 4.8)  # added to the evidence of each size of window
_MOST_OWN_SPREAD = 3.0  # the most that a scan's own texture may multiply a variance by
_USUAL_OWN_SPREAD = 1.2  # up to this, it is taken to be chance
_FINE_SIZES = 4  # the smallest sizes, whose own spread is measured
_WINDOWS_FOR_OWN_SPREAD = 30  # for it to get half the weight
_FULL_WINDOW = 0.6  # of the usual weight
_NOISE_RANGE = (0.5, 30.0)  # of a scan's noise variance over the training scans'
_HEALTHY_SQUARE = 2.0  # beyond the number of features, for a rule with no direction
# A place is settled as its points go from the first to the second of these multiples of the scan's usual.
_SETTLING = (1.4, 2.2)
_MOST_USUAL_DENSITY = 1.5  # points a cell
_LEAST_SETTLING_HALF = 6
_DENSITY_SIZE = 3  # the usual density is taken at this size's search places


class Weighed(NamedTuple):
    """The windows of one size on one plot."""

    departures: Departures
    size: int
    windows: Windows
    strengths: Floats


class _Size:
    """How the windows of one size are weighed in one scan.

    `own_spread` is how much more this scan's healthy tissue varies than the training scans' did.
    """

    def __init__(
        self, index: int, searched: Sequence[Windows], level: Level, noise: float, rule: Rule
    ) -> None:
        self.own_spread = 1.0
        self._index = index
        self._rule = rule
        self._carry = rule.carry[index]
        self._gauge = Gauge(rule.textures[index], rule)
        self._terms = rule.variance_terms[index] * (1, noise, 1, 1)
        # An error in the level is in the surround too, so only part of it reaches the residual.
        self._level_variance = (1 - self._carry) ** 2 * self._gauge.variance_from(level.doubt)
        self._usual_weight = float(np.median(np.concatenate([windows.weight for windows in searched])))

    def strengths(self, windows: Windows) -> Floats:
        return strengths_of(self._amplitudes(windows), self._variances(windows), self._index, self._rule)

    def measure_own_spread(self, searched: Sequence[Windows]) -> None:
        """Set `own_spread` from the windows that look healthy. It is never under 1."""
        usual = self._rule.usual_spread[self._index]
        if not usual:
            return
        spreads = np.concatenate([self._healthy_spreads(windows) for windows in searched])
        if len(spreads):
            trust = len(spreads) / (len(spreads) + _WINDOWS_FOR_OWN_SPREAD)
            own_spread = float(np.median(spreads) / usual) ** trust / _USUAL_OWN_SPREAD
            self.own_spread = min(max(own_spread, 1), _MOST_OWN_SPREAD)

    def _healthy_spreads(self, windows: Windows) -> Floats:
        """Each healthy-looking window's squared amplitude, over what is expected of healthy tissue."""
        spreads = self._amplitudes(windows) ** 2 / self._variances(windows)
        return np.asarray(spreads[_looks_healthy(windows, self._rule)])

    def _amplitudes(self, windows: Windows) -> Floats:
        return self._gauge.amplitudes(windows.middle - self._carry * windows.surround)

    def _variances(self, windows: Windows) -> Floats:
        # A clump in a large window's corner varies as a small window does, with no near surround to go by.
        thinness = np.sqrt(np.maximum(_FULL_WINDOW * self._usual_weight / windows.weight, 1))
        texture = self._gauge.variance * self.own_spread
        return np.asarray(texture * thinness * (windows.terms @ self._terms) + self._level_variance)


class Evidence:
    """All the windows of one scan, weighed. Each of `plots` holds at least one call.

    Attributes:
        departures: one for each plot.
        weighed: one for each size and plot.
        whole_strength: that of the scan's being mostly cancer.
    """

    def __init__(self, calls: Calls, plots: Sequence[Cells], rule: Rule) -> None:
        self.rule = rule
        self.sample = Sample.of(plots)
        self.level = plausible_level(level_of(self.sample, rule), rule)
        self.departures = [Departures(cells, self.level.offset, rule) for cells in plots]
        self.weighed: list[Weighed] = []
        self._sizes: list[_Size] = []
        noise = float(np.clip(noise_of(calls, rule) / rule.noise, *_NOISE_RANGE)) if rule.noise else 1.0
        for index in range(len(WINDOW_HALVES)):
            self._weigh_size(index, noise)
        densities = [
            weighed.departures.density(weighed.windows.at, _LEAST_SETTLING_HALF)
            for weighed in self.weighed
            if weighed.size == _DENSITY_SIZE
        ]
        self._usual_density = min(float(np.median(np.concatenate(densities))), _MOST_USUAL_DENSITY)
        self.whole_strength = whole_strength(self.level, float(np.median(self._fine_spreads)), plots, rule)

    @property
    def strongest(self) -> float:
        """The strength of its strongest window."""
        return max(float(weighed.strengths.max()) for weighed in self.weighed)

    def strengths(self, size: int, windows: Windows) -> Floats:
        """Weigh any windows of one size as this scan's own were weighed."""
        return self._sizes[size].strengths(windows)

    def doubt_thresholds(self, departures: Departures, size: int, at: Integers) -> Floats:
        """The strength from which the window at each of these cells is doubtful.

        It rises to the threshold for a region as the place is scanned again, so more points settle it.
        """
        density = departures.density(at, max(WINDOW_HALVES[size], _LEAST_SETTLING_HALF))
        thresholds = (self.rule.doubtful, self.rule.suspicious)
        return np.asarray(np.interp(density / self._usual_density, _SETTLING, thresholds))

    @property
    def _fine_spreads(self) -> list[float]:
        return [size.own_spread for size in self._sizes[:_FINE_SIZES]]

    def _weigh_size(self, index: int, noise: float) -> None:
        searched = [plot.windows(index, plot.search_places(index)) for plot in self.departures]
        size = _Size(index, searched, self.level, noise, self.rule)
        if index < _FINE_SIZES:
            size.measure_own_spread(searched)
        else:
            # A large cancer would swell these sizes' own spread, and so hide itself.
            size.own_spread = min(self._fine_spreads) ** 0.5
        self._sizes.append(size)
        for departures, windows in zip(self.departures, searched, strict=True):
            self.weighed.append(Weighed(departures, index, windows, size.strengths(windows)))


def noise_of(calls: Calls, rule: Rule) -> float:
    """The median squared step, in whitened units, from one called point to the next."""
    rows = calls.measured
    stride = len(rows) // SAMPLED_STEPS + 1
    pairs = np.column_stack([rows[:-1:stride], rows[1::stride]])
    if not len(pairs):
        return rule.noise
    points = rule.whitened(rule.features.of(calls.readings[pairs]))
    return float(np.median(squared_lengths(points[:, 1] - points[:, 0])))


def strengths_of(amplitudes: Floats, variances: Floats, size: int, rule: Rule) -> Floats:
    """The strengths of windows of one size, from their amplitudes and the variances of those if healthy."""
    if rule.directed:
        likeliest_contrast = np.maximum(amplitudes, LEAST_CONTRAST)
        nats = likeliest_contrast * (amplitudes - likeliest_contrast / 2) / variances
    else:
        nats = rule.features.dimensions * (amplitudes**2 / variances - 1) / 2
    return np.asarray(np.sqrt(2 * np.maximum(nats + _NATS_FOR_SIZE[size], 0)))


def _looks_healthy(windows: Windows, rule: Rule) -> Mask:
    """Whether each window and its surround both lie nearer to healthy tissue than to cancer."""
    if rule.directed:
        along = rule.contrast / (rule.contrast @ rule.contrast)
        return np.asarray(np.maximum(windows.middle @ along, windows.surround @ along) < LEAST_CONTRAST)
    squares = np.maximum(squared_lengths(windows.middle), squared_lengths(windows.surround))
    return np.asarray(squares < rule.features.dimensions + _HEALTHY_SQUARE)
