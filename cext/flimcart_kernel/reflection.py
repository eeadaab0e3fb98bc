"""Measuring a probe's reflection, which shows only once there is tissue under it.

The reflection is a faint, late copy of each pulse. Some points are fitted with none subtracted. What no decay
can explain in them is regressed on a delayed copy of their fit, for each delay, and the best is taken.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.instrument.calibration import MAX_CHANNELS
from flimcart_kernel.kernel import Kernel
from flimcart_kernel.results import PointStatus, Trace
from flimcart_kernel.tables.tables import FIR_TAPS, MAX_REFLECTION, ChannelTables, Echo, Tables, from_blocks

REFLECTION_POINTS = 32  # at 0.4 ns a sample, enough for lifetimes within 0.01 ns of the true reflection's

_NEAR_NS = 3.0  # how far from the plateau's length the delay may be
_EARLIEST_NS = 15.0  # with no plateau to go by; ringing would pass for a reflection before this
_CLEAR = 6  # standard errors
_DELAY_STEP = 0.125  # samples
_USUAL_SAMPLE_NS = 0.4


def reflection_points(sample_ns: float) -> int:
    """How many good points to measure on. Fewer samples leave less of the reflection apart from the decay."""
    return round(REFLECTION_POINTS * max(sample_ns / _USUAL_SAMPLE_NS, 1) ** 2)


def fit_reflection(tables: Tables, shots: NDArray[np.int16], control_v: Floats) -> Tables:
    """Tables whose reflection is measured from some points on tissue, as Kernel.process_many takes them.

    A channel keeps the reflection that it had if none of its points is fit to measure on.
    """
    if tables.settings.reflection != "subtract":
        return tables
    bare = tables.with_echoes([Echo(channel.echo_delay_q8, 0) for channel in tables.channels])
    points, traces = Kernel(bare).trace(shots, control_v)
    echoes = []
    for index, channel in enumerate(tables.channels):
        by_irf: dict[int, list[Trace]] = {}
        measurements = points.measurements[:, index]
        for point in np.flatnonzero(measurements["status"] == PointStatus.OK):
            trace = traces[point][index]
            if trace:
                by_irf.setdefault(int(measurements["irf"][point]), []).append(trace)
        echoes.append(_measured(channel, by_irf, tables.sampling.sample_ns) if by_irf else channel.echo)
    return tables.with_echoes(echoes)


@lru_cache(MAX_CHANNELS)
def _delaying_phases(delays: tuple[float, ...], samples: int) -> NDArray[np.complex128]:
    """[delay, frequency]. The test for swapped detectors asks for the same ones with each detector."""
    return np.asarray(np.exp(-2j * np.pi * np.array(delays)[:, None] * np.fft.rfftfreq(2 * samples)))


def _measured(channel: ChannelTables, by_irf: dict[int, list[Trace]], sample_ns: float) -> Echo:
    """The reflection that these traces show. Its size is 0 if none stands out."""
    delays = _delays(channel, sample_ns)
    if not delays.size:
        return channel.echo
    samples = channel.geometry.valid_samples
    count = sum(map(len, by_irf.values()))
    phases = _delaying_phases(tuple(delays.tolist()), samples)
    # The regression's sums, for each delay.
    products = np.zeros(len(delays))
    energies = np.zeros(len(delays))
    noise_variance = 0.0
    for irf, traces in sorted(by_irf.items()):
        # The fit is linear once its constraints are set aside, so points with one IRF can be summed.
        waveforms_v = np.array([trace.waveform_v for trace in traces])
        fits_v = np.array([trace.fit_v for trace in traces])
        waveform_v = waveforms_v.mean(axis=0)
        decays = from_blocks(channel.projection[irf])[:, :samples] / 2**30  # orthonormal rows
        copies = np.fft.irfft(np.fft.rfft(fits_v.mean(axis=0), 2 * samples) * phases)[:, :samples]
        copies -= copies @ decays.T @ decays
        unexplained = waveform_v - decays @ waveform_v @ decays
        products += len(traces) * copies @ unexplained
        energies += len(traces) * (copies**2).sum(axis=1)
        noise_variance += float(np.var(waveforms_v - fits_v, axis=1).sum()) / count
    best = int(np.argmax(products / np.sqrt(energies)))
    stands_out = products[best] > _CLEAR * np.sqrt(energies[best] * noise_variance)
    gain = min(products[best] / energies[best], MAX_REFLECTION) if stands_out else 0
    return Echo(round(delays[best] * 256), round(gain * 2**30))


def _delays(channel: ChannelTables, sample_ns: float) -> Floats:
    """The delays to try, in samples: near the plateau's length if that is known, or else any."""
    geometry = channel.geometry
    if channel.echo_gain_q30:
        expected = channel.echo_delay_q8 / 256
        first = expected - _NEAR_NS / sample_ns
        last = expected + _NEAR_NS / sample_ns
    else:
        first = _EARLIEST_NS / sample_ns
        last = geometry.valid_samples
    # The copy's peak has to fall inside the fit.
    last = min(last, geometry.valid_samples - 2 * geometry.lead_samples)
    return np.arange(max(first, FIR_TAPS), last, _DELAY_STEP)
