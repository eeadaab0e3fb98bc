"""Leaves out the spoilt ends of a photon counter's record.

A time-to-amplitude converter is not linear near the ends of its range, so counts there may turn up, fall
away or step. A fit that includes them is bent everywhere. So if the whole record fits badly, its middle is
fitted too. If that fits far better, the least that must be left out is found, and one step more for safety.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flimcart_kernel import InputError
from flimcart_tools.lab.dyes.curves import Curves, Record, prepare
from flimcart_tools.lab.dyes.lifetime import DyeFit, fit_dye, misfit_beyond_rise, refit

_END_SHARES = (0.0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2)  # of the record
_START_SHARES = (0.0, 0.4, 0.7)  # of the time before the pulse rises
_RISE_WIDTHS = 2  # of the IRF, before its peak
_STANDARD_ERRORS = 4  # of the reduced χ², that chance does not explain
_LEAST_EXCESS = 0.15  # of the reduced χ²; any real record has as much
_MOST_EXCESS_LEFT = 1 / 3  # in the middle, if it is the edges that are wrong


class Cut(NamedTuple):
    """How much is left out at each end of a record."""

    start_ns: float = 0.0
    end_ns: float = 0.0


@dataclass(frozen=True, eq=False)
class TrimmedFit:
    curves: Curves
    result: DyeFit
    cut: Cut

    @property
    def misfit(self) -> float:
        """A reduced χ², which is near 1 if all is well."""
        return misfit_beyond_rise(self.curves, self.result.fit)

    @property
    def tolerance(self) -> float:
        """How far above 1 that may be."""
        return max(_STANDARD_ERRORS * math.sqrt(2 / len(self.curves.decay)), _LEAST_EXCESS)


def fit_record(record: Record, period_ns: float | None = None, components: int | None = None) -> TrimmedFit:
    """`fit_dye` on as much of the record as is sound. Give it to `require_sound` before trusting it."""
    curves = prepare(record)
    whole = TrimmedFit(curves, fit_dye(curves, period_ns, components), Cut())
    if curves.analog or whole.misfit < 1 + whole.tolerance:
        return whole
    first_ns, last_ns = curves.times_ns[[0, -1]]
    lead_ns = max(curves.pulse_ns - _RISE_WIDTHS * curves.irf_width_ns - first_ns, 0)
    starts_ns = [share * lead_ns for share in _START_SHARES]
    ends_ns = [share * (last_ns - first_ns) for share in _END_SHARES]

    def without(cut: Cut) -> Curves:
        spoilt = (record.times_ns < first_ns + cut.start_ns) | (record.times_ns > last_ns - cut.end_ns)
        decay = np.where(spoilt, np.nan, record.decay)
        irf = np.where(spoilt, np.nan, record.irf)
        return prepare(Record(record.times_ns, decay, irf))

    def fit_without(cut: Cut) -> TrimmedFit:
        kept = without(cut)
        return TrimmedFit(kept, fit_dye(kept, period_ns or curves.period_ns, components), cut)

    def enough(cuts: list[Cut], middle: TrimmedFit) -> Cut:
        """Find the shallowest of these cuts after which the rest fits as the middle does.

        It returns the next deeper one, for safety, unless the very first will do.
        """
        good_enough = max(middle.misfit, 1) + middle.tolerance
        for index, cut in enumerate(cuts[:-1]):
            kept = without(cut)
            if misfit_beyond_rise(kept, refit(kept, middle.result)) < good_enough:
                return cuts[index + 1] if index else cut
        return cuts[-1]

    try:
        middle = fit_without(Cut(starts_ns[-1], ends_ns[-1]))
        if middle.misfit - 1 > _MOST_EXCESS_LEFT * (whole.misfit - 1):
            return whole
        end_ns = enough([Cut(starts_ns[-1], each) for each in ends_ns], middle).end_ns
        return fit_without(enough([Cut(each, end_ns) for each in starts_ns], middle))
    except InputError:
        return whole  # too little is left, and its own refusal says more
