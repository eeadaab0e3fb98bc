"""What the box's integer kernel makes of a measured decay: a second opinion, by another method.

Both curves get the same Gaussian blur, which leaves the decay between them unchanged and makes them fit
the kernel's 0.4 ns samples. Time is rescaled so that the kernel's window spans about ten lifetimes.
"""

import math

import numpy as np

from flimcart_kernel import (
    SHOTS_PER_POINT,
    Calibration,
    Detector,
    Kernel,
    PointStatus,
    Probe,
    Sampling,
    Settings,
    build_tables,
)
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.probe import ChannelProbe
from flimcart_kernel.settings import DECAY_WINDOW_NS
from flimcart_tools.lab.dyes.curves import Curves
from flimcart_tools.lab.dyes.lifetime import DyeFit

# In the kernel's time.
_SAMPLE_NS, _IRF_STEP_NS, _BLUR_NS = 0.4, 0.1, 0.5
_PULSE_AT_NS, _RECORD_NS, _IRF_LEAD_NS = 40.0, 120.0, 10.0
_WIDEST_IRF_NS = 3.0

_WINDOW_LIFETIMES, _FEWEST_LIFETIMES = 10, 5
_PEAK_COUNTS = 25_000


def kernel_lifetime_ns(curves: Curves, result: DyeFit) -> float | None:
    """None where the box's method does not apply: pulses that overlap, a short record or a wide IRF."""
    since_ns = curves.times_ns - curves.pulse_ns - result.fit.shift_ns
    shortest_ns = max(curves.irf_width_ns / _WIDEST_IRF_NS, result.problem.excitation.step_ns / _BLUR_NS)
    shortest_ns *= DECAY_WINDOW_NS
    window_ns = min(max(_WINDOW_LIFETIMES * result.lifetime_ns, shortest_ns), since_ns[-1])
    if result.problem.excitation.period_ns or window_ns < max(
        _FEWEST_LIFETIMES * result.lifetime_ns, shortest_ns / 2
    ):
        return None
    scale = float(window_ns / DECAY_WINDOW_NS)
    record_ns = np.arange(0, _RECORD_NS, _SAMPLE_NS) - _PULSE_AT_NS
    record = _blurred(since_ns / scale, curves.decay - result.floor, record_ns)
    record[record_ns < -_IRF_LEAD_NS] = 0  # the floor is gone, and from far more samples than these
    irf_ns = np.arange(-_IRF_LEAD_NS, _RECORD_NS - _PULSE_AT_NS, _IRF_STEP_NS)
    irf, one = _blurred((curves.irf_times_ns - curves.pulse_ns) / scale, curves.irf, irf_ns), np.ones(1)
    irf[-1] = irf[-1] or 1e-9 * irf.max()  # its end is known to be dark, and not cut off
    calibration = Calibration(
        (Detector("measured", irf[None], _IRF_STEP_NS, one, one, one),), simulated=False
    )
    sampling = Sampling(_SAMPLE_NS, len(record), 1 / _PEAK_COUNTS, -32768, 32767)
    seen = ChannelProbe(_PULSE_AT_NS - 12, _PULSE_AT_NS, np.zeros(len(record)))
    tables = build_tables(
        calibration, sampling, Probe((seen,), plateau_seen=False), Settings(max_residual=0.05)
    )
    counts = np.rint(record / np.abs(record).max() * _PEAK_COUNTS).astype(np.int16)
    point = Kernel(tables).process(np.tile(counts, (1, SHOTS_PER_POINT, 1)), one)
    return _continued(point.lifetimes_ns[0]) * scale if point.status == PointStatus.OK else None


def _blurred(times_ns: Floats, values: Floats, at_ns: Floats) -> Floats:
    weighted = values * np.gradient(times_ns)
    firsts, lasts = np.searchsorted(times_ns, [at_ns - 6 * _BLUR_NS, at_ns + 6 * _BLUR_NS])
    return np.array(
        [
            weighted[first:last] @ np.exp(-0.5 * ((times_ns[first:last] - at) / _BLUR_NS) ** 2)
            for at, first, last in zip(at_ns, firsts, lasts, strict=True)
        ]
    )


def _continued(mean_ns: float) -> float:
    """The lifetime of the exponential whose mean over the kernel's window is `mean_ns`."""
    lifetime_ns = mean_ns
    for _ in range(30):
        lifetime_ns = mean_ns + DECAY_WINDOW_NS / math.expm1(min(DECAY_WINDOW_NS / lifetime_ns, 700))
    return lifetime_ns
