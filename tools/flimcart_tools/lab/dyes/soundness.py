"""Refuses a fit that does not explain its data, or data that do not fix a lifetime."""

import numpy as np

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.lab.dyes.curves import Curves
from flimcart_tools.lab.dyes.faint_tail import counted_shares
from flimcart_tools.lab.dyes.lifetime import DyeFit, judged_samples, since_pulse_ns

MAX_MISFIT = 0.05  # of the signal, RMS and beyond the noise
MAX_TAIL_MISFIT = 0.1  # of the signal's first moment, which is what a mean lifetime rests on
MAX_UNCERTAINTY = 0.03  # one standard error, over the lifetime
MAX_CHI_SQUARED = 10  # reduced, of photon counts; a ripple of 2% in the channels' widths gives half of it
MIN_LIFETIMES = 2.5  # recorded after the pulse
MIN_IRF_WIDTHS = 0.3  # in a lifetime

_SLIGHT_SHARE = 0.01  # of the light; a component with less need not have ended within the record
_STRETCHES_A_LIFETIME = 5  # in which residuals are summed, so that noise mostly cancels
_NOISE_SIGMAS = 3


def require_sound(curves: Curves, result: DyeFit) -> None:
    """Raise `InputError`, with the cause and what to do, unless the lifetime can be trusted."""
    since_ns = since_pulse_ns(curves, result.fit)
    _require_explained(curves, result, since_ns)
    period_known = result.problem.excitation.period_ns is not None and not result.period_inferred
    or_period = "" if period_known else ", or give the time between pulses with --period"
    recorded_ns = float(since_ns.max())
    if recorded_ns < _needed_ns(result, period_known=period_known):
        raise InputError(
            f"the record ends {recorded_ns:.3g} ns after the pulse, before the decay does; record at least "
            f"four lifetimes{or_period}"
        )
    if result.lifetime_ns < MIN_IRF_WIDTHS * curves.irf_width_ns or abs(result.scatter) > 1:
        raise InputError("the decay is too fast for this IRF to resolve, or is mostly scattered light")
    share = result.uncertainty_ns / result.lifetime_ns
    if share > MAX_UNCERTAINTY:
        raise InputError(
            f"the data fix the lifetime only to ±{share:.0%}; record more light or a longer time, "
            f"measure the IRF nearer the dye's wavelength{or_period}"
        )


def _needed_ns(result: DyeFit, *, period_known: bool) -> float:
    """How long a record must last after the pulse. With a known period, the next one shows what follows."""
    slowest_ns = float(result.fit.lifetimes_ns[counted_shares(result.fit) > _SLIGHT_SHARE].max())
    return slowest_ns / 2 if period_known else max(slowest_ns, MIN_LIFETIMES * result.lifetime_ns)


def _require_explained(curves: Curves, result: DyeFit, since_ns: Floats) -> None:
    misfit, tail_misfit = _misfits(curves, result, since_ns)
    if misfit > MAX_MISFIT or (tail_misfit > MAX_TAIL_MISFIT and not curves.analog):
        raise InputError(
            f"the fit, of {len(result.fit.areas)} exponential(s), does not explain the decay: it misses by "
            f"{max(misfit, tail_misfit):.0%} beyond the noise; is the IRF its own? See --plot"
        )
    if result.reduced_chi_squared > MAX_CHI_SQUARED and not curves.analog:
        raise InputError(
            f"the fit does not explain the decay: its reduced χ² is {result.reduced_chi_squared:.0f}; "
            "look in --plot for an echo, a step, pile-up or an IRF that is not its own"
        )


def _misfits(curves: Curves, result: DyeFit, since_ns: Floats) -> tuple[float, float]:
    """What the fit misses by beyond the noise: as a share of the signal, and of its first moment."""
    judged = judged_samples(curves, since_ns, result.lifetime_ns)
    stretches = (since_ns[judged] * _STRETCHES_A_LIFETIME / result.lifetime_ns).astype(int)

    def by_stretch(values: Floats) -> Floats:
        return np.asarray(np.bincount(stretches, values[judged], minlength=1), float)

    fitted = result.fit.fitted
    signal = by_stretch(fitted - result.floor)
    if not signal.any():
        return 0, 0  # the record ends with the pulse
    residual = by_stretch(curves.decay - fitted)
    beyond = np.sqrt((residual**2 - _NOISE_SIGMAS**2 * by_stretch(curves.variance(fitted))).clip(0))
    times = np.arange(len(signal)) + 0.5
    of_signal = np.linalg.norm(beyond) / np.linalg.norm(signal)
    of_moment = beyond @ times / (np.abs(signal) @ times)
    return float(of_signal), float(of_moment)
