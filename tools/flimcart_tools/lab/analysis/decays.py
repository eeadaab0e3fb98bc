"""What lies behind each lifetime: the corrected waveform, the kernel's fit of it, and its decay."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flimcart_kernel import Detector, Settings
from flimcart_kernel.arrays import Floats
from flimcart_kernel.results import Trace
from flimcart_kernel.settings import DECAY_STEP_NS
from flimcart_kernel.tables.design import Response, channel_basis, response_of
from flimcart_tools.lab.analysis.blocks import AnalyzedBlock, Shots

_Q16 = 2**16


class ChannelFit(NamedTuple):
    """The kernel's fit of one channel of one point."""

    trace: Trace
    since_ns: Floats  # the trace's times, from the pulse's edge
    detector: Detector
    irf: int  # which of the detector's responses was used
    noise_v: float  # the baseline's standard deviation
    lifetime_ns: float
    settings: Settings
    channel: int  # from 0

    @property
    def response(self) -> Response:
        return response_of(self.detector, self.irf)


def channel_fits(shots: Shots) -> Iterator[tuple[int, ChannelFit]]:
    """The fit of each point and channel that has a lifetime, with that point's place among the shots."""
    tables = shots.kernel.tables
    points, traces = shots.kernel.trace(shots.counts, shots.control_v)
    for channel, detector in enumerate(shots.calibration.detectors):
        geometry = tables.channels[channel].geometry
        since_ns = (np.arange(geometry.valid_samples) - geometry.lead_samples) * tables.sampling.sample_ns
        measured = points.measurements[:, channel]
        noise_counts = np.sqrt(np.maximum(measured["noise_variance_q16"], 1) / _Q16)
        noises_v = (noise_counts * tables.sampling.volts_per_count).tolist()
        irfs = measured["irf"].tolist()
        lifetimes_ns = points.lifetimes_ns[:, channel].tolist()
        for point in np.flatnonzero(np.isfinite(lifetimes_ns)).tolist():
            trace = traces[point][channel]
            if trace:
                fit = ChannelFit(
                    trace,
                    since_ns,
                    detector,
                    irfs[point],
                    noises_v[point],
                    lifetimes_ns[point],
                    tables.settings,
                    channel,
                )
                yield point, fit


def block_fits(block: AnalyzedBlock) -> Iterator[tuple[int, ChannelFit]]:
    """The fits behind a block's lifetimes, each with its row in the block."""
    has_lifetime = np.isfinite(block.points.lifetimes_ns).tolist()
    for rows, shots in block.shots:
        for point, fit in channel_fits(shots):
            if has_lifetime[rows[point]][fit.channel]:
                yield rows[point], fit


def coefficients_and_decays(fits: list[ChannelFit]) -> tuple[Floats, Floats]:
    """For fits of one channel under the same settings: [fit, basis function], and [fit, sample] in volts."""
    basis = channel_basis(fits[0].settings, fits[0].channel)
    unknowns_v = np.array([fit.trace.coefficients_v for fit in fits])
    coefficients = unknowns_v[:, : basis.shape[1]] / DECAY_STEP_NS
    return coefficients, coefficients @ basis.T
