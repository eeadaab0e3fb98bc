"""Leaves a faint, slow tail out of a lifetime: an impurity, or the detector's afterglow.

Such a tail has little of the light, and lasts some times longer than the rest. It fades from the mean between
the values here, so that no small change in the data makes the result jump.
"""

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.exponentials import ExponentialFit, shares_of

_FAINT_SHARES = (0.02, 0.05)  # of the light: wholly faint, and not at all
_SLOW_RATIOS = (2, 3.5)  # over the main component's lifetime: not slow at all, and wholly
# So slow and so low a component mostly stands in for the floor.
_FLOOR_RATIO = 10
_FLOOR_AMPLITUDE = 0.003  # of the peak


def counted_shares(fit: ExponentialFit) -> Floats:
    """The components' shares of the light, once a faint tail is left out."""
    shares = fit.fractions
    ratios = fit.lifetimes_ns / fit.lifetimes_ns[shares.argmax()]
    faint = np.interp(shares, _FAINT_SHARES, (1, 0))
    slow = np.interp(ratios, _SLOW_RATIOS, (0, 1))
    kept = shares * (1 - faint * slow)
    kept[(ratios > _FLOOR_RATIO) & (fit.amplitudes < _FLOOR_AMPLITUDE)] = 0
    return shares_of(kept)


def counted_lifetime_ns(fit: ExponentialFit) -> float:
    """The light's mean time of arrival, less a faint tail. A fit with no light gives its first lifetime."""
    shares = counted_shares(fit)
    return float(shares @ fit.lifetimes_ns if shares.any() else fit.lifetimes_ns[0])
