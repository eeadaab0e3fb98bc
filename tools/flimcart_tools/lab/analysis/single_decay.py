"""The kernel on one measured decay and its IRF, at any time step.

Both curves get the same Gaussian blur, which leaves the decay between them unchanged and makes them fit
the kernel's 0.4 ns samples. Time is rescaled so that the kernel's window spans about twelve lifetimes, or
the rest of the record if that is shorter.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from flimcart_kernel import (
    SHOTS_PER_POINT,
    Calibration,
    Detector,
    InputError,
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
from flimcart_tools.files.spreadsheet import read_sheet

MIN_ROWS = 16

# In the kernel's time.
_SAMPLE_NS, _IRF_STEP_NS, _BLUR_NS = 0.4, 0.1, 0.5
_EDGE_AT_NS, _RECORD_NS = 40.0, 120.0
_WIDEST_IRF_NS = 3.0

_WINDOW_LIFETIMES = 12
_CLEAR = 4  # times the misfit; docs/method.md shows what this choice is worth
_PEAK_COUNTS = 25_000


@dataclass(frozen=True)
class DecayFit:
    lifetime_ns: float  # the mean over `window_ns`, with what follows taken to be exponential
    window_ns: float
    whole_mean_ns: float  # the plain mean, with all of the tail that was fitted
    residual: float  # RMS, over the peak


@dataclass(frozen=True, eq=False)
class _Pulse:
    """A curve less its baseline, on a time axis whose zero is where it passes half its peak."""

    times_ns: Floats
    values: Floats
    width_ns: float

    def noise(self, window_ns: float) -> float:
        """A sample's RMS noise after the peak. Fourth differences of white noise have 70× its variance."""
        falling = self.values[self.values.argmax() : np.searchsorted(self.times_ns, window_ns)]
        return float(np.sqrt(np.sum(np.diff(falling, 4) ** 2) / 70 / max(len(falling), 1)))

    def blurred(self, at_ns: Floats, sigma_ns: float) -> Floats:
        weighted = self.values * np.gradient(self.times_ns)
        firsts, lasts = np.searchsorted(self.times_ns, [at_ns - 6 * sigma_ns, at_ns + 6 * sigma_ns])
        return np.array(
            [
                weighted[first:last] @ np.exp(-0.5 * ((self.times_ns[first:last] - at) / sigma_ns) ** 2)
                for at, first, last in zip(at_ns, firsts, lasts, strict=True)
            ]
        )


def fit_file(path: Path, settings: Settings) -> DecayFit:
    sheet = read_sheet(path, ("time_ns", "decay", "irf"))
    times_ns, decay, irf = sheet.numbers("time_ns", "decay", "irf")
    order = np.argsort(times_ns, kind="stable")
    repeats = np.flatnonzero(np.diff(times_ns[order]) == 0)
    if repeats.size:
        raise sheet.rows[order[repeats[0] + 1]].error("its time_ns is the same as an earlier row's")
    try:
        return fit_decay(times_ns[order], decay[order], irf[order], settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def fit_decay(times_ns: Floats, decay: Floats, irf: Floats, settings: Settings) -> DecayFit:
    if len(times_ns) < MIN_ROWS:
        raise InputError(f"{len(times_ns)} samples are too few for a decay; {MIN_ROWS} are needed")
    signal, response = _pulse(times_ns, decay, "decay"), _pulse(times_ns, irf, "irf")
    if signal.width_ns <= response.width_ns:
        raise InputError("the decay is no wider than the IRF; are the two columns swapped?")
    step_ns = float(np.median(np.diff(times_ns)))
    # A shorter window would make the IRF too wide for the kernel, or the samples too sparse.
    shortest_ns = max(response.width_ns / _WIDEST_IRF_NS, step_ns / _BLUR_NS) * DECAY_WINDOW_NS
    record_ns = float(signal.times_ns[-1])
    if record_ns < shortest_ns / 2:
        raise InputError("the record ends too soon after the pulse, or has too few samples, to fit a decay")
    mean_ns = signal.width_ns
    for _ in range(3):  # each pass sets the window for the next
        window_ns = min(max(_WINDOW_LIFETIMES * mean_ns, shortest_ns), record_ns)
        mean_ns, residual = _mean_lifetime(signal, response, window_ns, settings)
    if mean_ns > window_ns / 3.5:
        raise InputError("the record ends before the decay does; record at least four lifetimes")

    # Where the IRF explains the data only roughly, the faint tail is mostly that error.
    noise = signal.noise(window_ns) * math.sqrt(
        step_ns * DECAY_WINDOW_NS / window_ns / (2 * math.sqrt(math.pi) * _BLUR_NS)
    )
    misfit = math.sqrt(max(residual**2 - (2 * noise) ** 2, 0))
    clear_ns = max(signal.times_ns[signal.values >= _CLEAR * misfit][-1], 4 * mean_ns, shortest_ns / 2)
    trusted_ns, trusted_mean_ns = window_ns, mean_ns
    if clear_ns < window_ns:
        trusted_ns = float(clear_ns)
        trusted_mean_ns = _mean_lifetime(signal, response, trusted_ns, settings)[0]
    return DecayFit(_continued(trusted_mean_ns, trusted_ns), trusted_ns, mean_ns, residual)


def _continued(mean_ns: float, window_ns: float) -> float:
    """The lifetime of the exponential whose mean over the window is `mean_ns`."""
    lifetime_ns = mean_ns
    for _ in range(30):
        lifetime_ns = mean_ns + window_ns / math.expm1(min(window_ns / lifetime_ns, 700))
    return lifetime_ns


def _pulse(times_ns: Floats, values: Floats, name: str) -> _Pulse:
    peak = int(values.argmax())
    half = (values[peak] + np.quantile(values, 0.02)) / 2
    below = np.flatnonzero(values[:peak] <= half)
    if not below.size or values[peak] - half <= 4 * np.median(np.abs(np.diff(values))):
        raise InputError(f"the {name} column has no pulse that rises within the record")
    rise = slice(below[-1], below[-1] + 2)
    times_ns = times_ns - np.interp(half, values[rise], times_ns[rise])
    # Photon counters pad a record's ends with zeros, so only the later half of the lead-in counts.
    before = values[times_ns < -3 * times_ns[peak]]
    baseline = before[len(before) // 2 :].mean() if len(before) >= 8 else 0
    width_ns = np.gradient(times_ns) @ ((values - half) / (values[peak] - half) * 4 + 0.5).clip(0, 1)
    return _Pulse(times_ns, (values - baseline) / (values[peak] - baseline), float(width_ns))


def _mean_lifetime(
    signal: _Pulse, response: _Pulse, window_ns: float, settings: Settings
) -> tuple[float, float]:
    """The kernel's lifetime and residual, with time scaled so that its window is `window_ns`."""
    scale = window_ns / DECAY_WINDOW_NS
    record = signal.blurred((np.arange(0, _RECORD_NS, _SAMPLE_NS) - _EDGE_AT_NS) * scale, _BLUR_NS * scale)
    # The baseline is gone already, and from far more samples than the kernel would have for it.
    record[: round((_EDGE_AT_NS - 10) / _SAMPLE_NS)] = 0
    irf = response.blurred(np.arange(-10, _RECORD_NS - _EDGE_AT_NS, _IRF_STEP_NS) * scale, _BLUR_NS * scale)
    one = np.ones(1)
    calibration = Calibration(
        (Detector("measured", irf[None], _IRF_STEP_NS, one, one, one),), simulated=False
    )
    sampling = Sampling(_SAMPLE_NS, len(record), 1 / _PEAK_COUNTS, -32768, 32767)
    probe = Probe((ChannelProbe(_EDGE_AT_NS - 12, _EDGE_AT_NS, np.zeros(len(record))),), plateau_seen=False)
    settings = replace(settings, reflection="subtract", max_residual=0.05)
    counts = np.rint(record / np.abs(record).max() * _PEAK_COUNTS).astype(np.int16)
    kernel = Kernel(build_tables(calibration, sampling, probe, settings))
    point = kernel.process(np.tile(counts, (1, SHOTS_PER_POINT, 1)), one)
    if point.status != PointStatus.OK:
        raise InputError(
            "no falling decay, convolved with this IRF, fits the data; check that they belong together"
        )
    return point.lifetimes_ns[0] * scale, point.residuals[0]
