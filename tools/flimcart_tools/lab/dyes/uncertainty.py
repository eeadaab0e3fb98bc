"""The standard error of a dye's lifetime: from the noise, and from what leaves no trace in the residuals."""

import math

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.dyes.curves import Curves
from flimcart_tools.lab.dyes.earlier_pulses import repeating
from flimcart_tools.lab.dyes.faint_tail import counted_shares
from flimcart_tools.lab.exponentials import ExponentialFit, Problem

# Each is one standard error.
_PILE_UP_ERROR = 0.003  # of the lifetime; each 1% of the pulses that gives a count shortens it by 0.25%
_IRF_SHAPE_ERROR = 0.04  # of the IRF's width

_STEP = 1e-3  # of each numerical derivative
_DEGENERATE = 1e-7  # a combination of parameters that moves the fit less than this is not solved for


def noise_error_ns(problem: Problem, fit: ExponentialFit, *, period_inferred: bool) -> float:
    """The lifetime's standard error from the noise.

    It comes from the curvature of χ² in every parameter, so that a floor or a period that is in doubt counts.
    """
    present = fit.areas > 0
    lifetimes_ns = fit.lifetimes_ns[present]
    areas = fit.areas[present]
    shares = counted_shares(fit)[present]
    count = len(areas)

    def components(of: Problem, stretch: float = 1, later_ns: float = 0) -> Floats:
        columns = of.columns(lifetimes_ns * stretch, fit.shift_ns + later_ns)
        return np.array(columns[:count]) * areas[:, None]

    # How the fitted waveform moves with each parameter, and then how the mean lifetime does.
    usual = components(problem)
    slopes = list(usual)  # with the logarithm of each area
    slopes += list((components(problem, stretch=1 + _STEP) - usual) / _STEP)  # and of each lifetime
    slopes += problem.columns(np.empty(0), fit.shift_ns)  # the floor and the scatter
    slopes.append((components(problem, later_ns=_STEP) - usual).sum(axis=0))
    period_ns = problem.excitation.period_ns
    if period_inferred and period_ns:
        slopes.append((components(repeating(problem, period_ns * (1 + _STEP))) - usual).sum(axis=0))
    effects_ns = np.zeros(len(slopes))
    effects_ns[:count] = shares * (lifetimes_ns - shares @ lifetimes_ns)
    effects_ns[count : 2 * count] = shares * lifetimes_ns

    jacobian = np.array(slopes) / problem.sigmas
    norms = np.linalg.norm(jacobian, axis=1).clip(np.finfo(float).tiny)
    by_sample_ns = np.linalg.pinv(jacobian / norms[:, None], rcond=_DEGENERATE) @ (effects_ns / norms)
    return float(np.linalg.norm(by_sample_ns) * math.sqrt(fit.reduced_chi_squared))


def unseen_error_ns(curves: Curves, lifetime_ns: float, scatter: float, reduced_chi_squared: float) -> float:
    """The lifetime's standard error from pile-up, and from an IRF that is not quite the decay's own."""
    pile_up_ns = _PILE_UP_ERROR * lifetime_ns
    # Scatter may as well be an IRF of the wrong shape, which moves the lifetime by up to scatter × width.
    scatter_ns = scatter * curves.irf_width_ns / 2
    misfit = 1 if curves.analog else max(reduced_chi_squared, 1)
    shape_ns = _IRF_SHAPE_ERROR * curves.irf_width_ns * math.sqrt(misfit)
    return math.hypot(pile_up_ns, scatter_ns, shape_ns)
