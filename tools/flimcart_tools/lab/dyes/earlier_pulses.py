"""Whether earlier laser pulses left light in a record, when the time between pulses is not known.

Their light looks much like the record's floor, and taking one for the other moves the lifetime. So the fit is
repeated over the whole range of periods. A period is used if it fits clearly better than none. Either way,
every period that fits nearly as well is a rival, and how far its lifetime differs counts in the uncertainty.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from flimcart_tools.lab.dyes.faint_tail import counted_lifetime_ns, counted_shares
from flimcart_tools.lab.exponentials import Excitation, ExponentialFit, Problem

_DARK_AFTER_LIFETIMES = 12  # in a longer record, nothing is left of the pulse before
_CLEARLY_BETTER = 9  # a fall in χ², in units of the noise: three standard errors
_LEAST_NOISE = 0.1  # of a reduced χ²; a smooth curve has less, but is not that exact
_SHARE_TOLERANCE = 0.003


class Candidate(NamedTuple):
    """A fit, with the problem that it solves."""

    problem: Problem
    fit: ExponentialFit
    period_doubt_ns: float = 0.0  # the standard error that an unknown period gives its lifetime


def with_best_period(problem: Problem, fit: ExponentialFit) -> Candidate:
    """Fit again with the likeliest period, or with none. The IRF has one pulse, so any spans the record."""
    record_ns = float(np.ptp(problem.excitation.times_ns))
    slowest_ns = float(fit.lifetimes_ns[counted_shares(fit) > 0].max(initial=0))
    lone = repeating(problem, None)
    if not slowest_ns or record_ns > _DARK_AFTER_LIFETIMES * slowest_ns:
        return Candidate(lone, lone.at(fit.lifetimes_ns, fit.shift_ns))

    alone = Candidate(lone, lone.fit(fit.lifetimes_ns, fit.shift_ns))
    tried = []

    def chi_squared(share: float) -> float:
        """`share` is how much of the light at the record's end is still there at the next one's start."""
        periodic = repeating(problem, record_ns - slowest_ns * math.log(share))
        tried.append(Candidate(periodic, periodic.fit(fit.lifetimes_ns, fit.shift_ns)))
        return tried[-1].fit.chi_squared

    minimize_scalar(chi_squared, bounds=(0, 1), options={"xatol": _SHARE_TOLERANCE})
    best = min(tried, key=lambda each: each.fit.chi_squared)
    chosen = best if fall_in_chi_squared(alone.fit, best.fit) > _CLEARLY_BETTER else alone
    return chosen._replace(period_doubt_ns=max(_doubt_ns(chosen.fit, each.fit) for each in (alone, *tried)))


def repeating(problem: Problem, period_ns: float | None) -> Problem:
    """The same problem with pulses this far apart, or with only one."""
    excitation = problem.excitation
    return replace(problem, excitation=Excitation(excitation.times_ns, excitation.irf, period_ns))


def fall_in_chi_squared(before: ExponentialFit, after: ExponentialFit) -> float:
    """How much better the second fit is, in units of the noise that it leaves."""
    return (before.chi_squared - after.chi_squared) / max(after.reduced_chi_squared, _LEAST_NOISE)


def _doubt_ns(chosen: ExponentialFit, rival: ExponentialFit) -> float:
    """The standard error that a rival implies: one that is worse by n² in χ² lies n standard errors away."""
    standard_errors = math.sqrt(max(fall_in_chi_squared(rival, chosen), 1))
    return abs(counted_lifetime_ns(rival) - counted_lifetime_ns(chosen)) / standard_errors
