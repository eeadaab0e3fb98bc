"""What lies behind each lifetime: the corrected waveform, its decay, and a fit of exponentials."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flimcart_kernel import Detector, Settings
from flimcart_kernel.arrays import Floats
from flimcart_kernel.results import Trace
from flimcart_kernel.settings import DECAY_STEP_NS, DECAY_WINDOW_NS
from flimcart_kernel.tables.design import Response
from flimcart_kernel.tables.laguerre import decay_basis
from flimcart_tools.lab.analysis.blocks import AnalyzedBlock, Shots
from flimcart_tools.lab.exponentials import Excitation, ExponentialFit, Problem

_GRID_NS = np.arange(-8, DECAY_WINDOW_NS + 2, 0.05)
_SHORTEST_NS = 0.1
_STARTS = {1: (1.0,), 2: (0.4, 1.3), 3: (0.2, 0.7, 1.6)}  # times the mean lifetime


class ChannelFit(NamedTuple):
    """The kernel's fit of one channel of one point."""

    trace: Trace
    since_ns: Floats  # the trace's times, from the pulse's edge
    response: Response
    noise_v: float
    lifetime_ns: float
    settings: Settings
    channel: int

    @property
    def coefficients(self) -> Floats:
        """Of the Laguerre functions, and then of the fast exponential if the settings have one."""
        return self.trace.coefficients_v[: self.settings.order + bool(self.settings.fast_ns)] / DECAY_STEP_NS

    @property
    def decay_v(self) -> Floats:
        settings = self.settings
        alpha = settings.fourth_alpha if self.channel == 3 else settings.alpha
        return np.asarray(_basis(settings.order, alpha, settings.fast_ns) @ self.coefficients)

    def exponentials(self, components: int) -> ExponentialFit:
        """Its χ² is against the baseline's noise, which leaves out the light's own."""
        kept = np.isfinite(self.trace.waveform_v)
        times_ns, volts = self.since_ns[kept], self.trace.waveform_v[kept]
        noise_v = np.full(len(volts), self.noise_v)
        problem = Problem(_excitation(self.response), times_ns, volts, noise_v, _SHORTEST_NS, DECAY_WINDOW_NS)
        return problem.fit(np.multiply(_STARTS[components], self.lifetime_ns))


def channel_fits(shots: Shots) -> Iterator[tuple[int, ChannelFit]]:
    """For each point and channel that has a lifetime."""
    tables = shots.kernel.tables
    points, traces = shots.kernel.trace(shots.counts, shots.control_v)
    for point, channel in np.argwhere(np.isfinite(points.lifetimes_ns)).tolist():
        if trace := traces[point][channel]:
            measured = points.measurements[point, channel]
            since_ns = trace.times_ns - trace.times_ns[tables.channels[channel].geometry.lead_samples]
            response = _response(shots.calibration.detectors[channel], int(measured["irf"]))
            noise_v = (
                math.sqrt(max(measured["noise_variance_q16"], 1)) / 256 * tables.sampling.volts_per_count
            )
            lifetime_ns = float(points.lifetimes_ns[point, channel])
            yield point, ChannelFit(trace, since_ns, response, noise_v, lifetime_ns, tables.settings, channel)


def block_fits(block: AnalyzedBlock) -> Iterator[tuple[int, ChannelFit]]:
    """Each with its row in the block."""
    for rows, shots in block.shots:
        for point, fit in channel_fits(shots):
            if np.isfinite(block.points.lifetimes_ns[rows[point], fit.channel]):
                yield rows[point], fit


_basis = lru_cache(4)(decay_basis)


@lru_cache(256)
def _response(detector: Detector, irf: int) -> Response:
    return Response(detector.irf[irf], detector.irf_step_ns)


@lru_cache(256)
def _excitation(response: Response) -> Excitation:
    return Excitation(_GRID_NS, response(_GRID_NS))
