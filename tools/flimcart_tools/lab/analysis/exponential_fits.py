"""`analyze --exponentials`: a sum of exponentials fitted to each waveform that the kernel has corrected."""

from functools import lru_cache

import numpy as np

from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import DECAY_WINDOW_NS
from flimcart_kernel.tables.design import Response
from flimcart_tools.lab.analysis.blocks import AnalyzedBlock
from flimcart_tools.lab.analysis.decays import ChannelFit, block_fits
from flimcart_tools.lab.exponentials import Excitation, ExponentialFit, Problem

_GRID_NS = np.arange(-8, DECAY_WINDOW_NS + 2, 0.05)  # round the fitted samples, with room for a shift
_SHORTEST_NS = 0.1
# By the number of components: where their search starts, in units of the mean lifetime.
_STARTS = {1: (1.0,), 2: (0.4, 1.3), 3: (0.2, 0.7, 1.6)}


def fit_exponentials(fit: ChannelFit, components: int) -> ExponentialFit:
    """Fit one corrected waveform. Its χ² is against the baseline's noise, without the light's shot noise."""
    kept = np.isfinite(fit.trace.waveform_v)
    problem = Problem(
        _excitation(fit.response),
        times_ns=fit.since_ns[kept],
        values=fit.trace.waveform_v[kept],
        sigmas=np.full(kept.sum(), fit.noise_v),
        shortest_ns=_SHORTEST_NS,
        longest_ns=DECAY_WINDOW_NS,
    )
    return problem.fit(np.multiply(_STARTS[components], fit.lifetime_ns))


def exponential_columns(block: AnalyzedBlock, components: int) -> dict[str, Floats]:
    """Each channel's lifetimes, their shares of the light, and the reduced χ². NaN where there is no fit."""
    numbers = range(1, components + 1)
    names = [f"tau{number}_ns" for number in numbers]
    names += [f"fraction{number}" for number in numbers]
    names.append("reduced_chi2")
    points, channels = block.points.lifetimes_ns.shape
    values = np.full((points, channels, len(names)), np.nan)
    for row, channel_fit in block_fits(block):
        fit = fit_exponentials(channel_fit, components)
        values[row, channel_fit.channel] = np.r_[fit.lifetimes_ns, fit.fractions, fit.reduced_chi_squared]
    return {
        f"ch{channel + 1}_{name}": values[:, channel, index]
        for channel in range(channels)
        for index, name in enumerate(names)
    }


@lru_cache(256)
def _excitation(response: Response) -> Excitation:
    return Excitation(_GRID_NS, response(_GRID_NS))
