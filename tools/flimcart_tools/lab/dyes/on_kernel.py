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
    Tables,
    build_tables,
)
from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.probe import ChannelProbe
from flimcart_kernel.settings import DECAY_WINDOW_NS
from flimcart_tools.lab.dyes.curves import Curves
from flimcart_tools.lab.dyes.lifetime import DyeFit

# In the kernel's time.
_SAMPLE_NS = 0.4
_IRF_STEP_NS = 0.1
_BLUR_NS = 0.5
_BLUR_REACH_NS = 6 * _BLUR_NS
_RECORD_NS = 120.0
_PULSE_AT_NS = 40.0
_PLATEAU_NS = 12.0  # before the pulse, where a cart has its fibre's light
_IRF_LEAD_NS = 10.0
_WIDEST_IRF_NS = 3.0

_WINDOW_LIFETIMES = 10
_FEWEST_LIFETIMES = 5
_PEAK_COUNTS = 25_000
_MAX_RESIDUAL = 0.05  # of the peak; photon counts are noisier than a cart's pulses
_MOST_ROUNDS = 30
_MAX_EXPONENT = 700  # that a float holds
_ANY_VOLTAGE = np.ones(1)


def kernel_lifetime_ns(curves: Curves, result: DyeFit) -> float | None:
    """None where the box's method does not apply: pulses that overlap, a short record or a wide IRF."""
    excitation = result.problem.excitation
    since_ns = curves.times_ns - curves.pulse_ns - result.fit.shift_ns
    # In a shorter window than this, the IRF would be too wide for the kernel, or the samples too far apart.
    least_scale = max(curves.irf_width_ns / _WIDEST_IRF_NS, excitation.step_ns / _BLUR_NS)
    shortest_ns = least_scale * DECAY_WINDOW_NS
    window_ns = min(max(_WINDOW_LIFETIMES * result.lifetime_ns, shortest_ns), since_ns[-1])
    if excitation.period_ns or window_ns < max(_FEWEST_LIFETIMES * result.lifetime_ns, shortest_ns / 2):
        return None
    scale = float(window_ns / DECAY_WINDOW_NS)  # true ns for one of the kernel's

    record_ns = np.arange(0, _RECORD_NS, _SAMPLE_NS) - _PULSE_AT_NS
    record = _blurred(since_ns / scale, curves.decay - result.floor, record_ns)
    record[record_ns < -_IRF_LEAD_NS] = 0  # the floor is gone, and from far more samples than these
    counts = np.rint(record / np.abs(record).max() * _PEAK_COUNTS).astype(np.int16)
    shots = np.tile(counts, (1, SHOTS_PER_POINT, 1))
    point = Kernel(_tables(curves, scale, len(record))).process(shots, _ANY_VOLTAGE)
    return _continued(point.lifetimes_ns[0]) * scale if point.status == PointStatus.OK else None


def _tables(curves: Curves, scale: float, record_samples: int) -> Tables:
    """The tables of a cart with one channel, this IRF and no fibre."""
    irf_ns = np.arange(-_IRF_LEAD_NS, _RECORD_NS - _PULSE_AT_NS, _IRF_STEP_NS)
    irf = _blurred((curves.irf_times_ns - curves.pulse_ns) / scale, curves.irf, irf_ns)
    if not irf[-1]:
        irf[-1] = 1e-9 * irf.max()  # its end is known to be dark, and zeros would be taken for padding
    detector = Detector("measured", irf[None], _IRF_STEP_NS, _ANY_VOLTAGE, np.ones(1), _ANY_VOLTAGE)
    limits = np.iinfo(np.int16)
    sampling = Sampling(_SAMPLE_NS, record_samples, 1 / _PEAK_COUNTS, limits.min, limits.max)
    seen = ChannelProbe(_PULSE_AT_NS - _PLATEAU_NS, _PULSE_AT_NS, np.zeros(record_samples))
    calibration = Calibration((detector,), simulated=False)
    probe = Probe((seen,), plateau_seen=False)
    return build_tables(calibration, sampling, probe, Settings(max_residual=_MAX_RESIDUAL))


def _blurred(times_ns: Floats, values: Floats, at_ns: Floats) -> Floats:
    """A curve, convolved with the Gaussian, at other times."""
    areas = values * np.gradient(times_ns)
    firsts = np.searchsorted(times_ns, at_ns - _BLUR_REACH_NS)
    lasts = np.searchsorted(times_ns, at_ns + _BLUR_REACH_NS)
    blurred = np.empty(len(at_ns))
    for index, (first, last) in enumerate(zip(firsts, lasts, strict=True)):
        sigmas = (times_ns[first:last] - at_ns[index]) / _BLUR_NS
        blurred[index] = areas[first:last] @ np.exp(-0.5 * sigmas**2)
    return blurred


def _continued(mean_ns: float) -> float:
    """The lifetime of the exponential whose mean over the kernel's window is `mean_ns`."""
    lifetime_ns = mean_ns
    for _ in range(_MOST_ROUNDS):
        lifetimes_in_window = min(DECAY_WINDOW_NS / lifetime_ns, _MAX_EXPONENT)
        lifetime_ns = mean_ns + DECAY_WINDOW_NS / math.expm1(lifetimes_in_window)
    return lifetime_ns
