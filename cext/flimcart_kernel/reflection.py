"""Measuring a probe's reflection, which shows only once there is tissue under it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.kernel import Kernel
from flimcart_kernel.results import PointStatus, Trace
from flimcart_kernel.tables.tables import FIR_TAPS, MAX_REFLECTION, ChannelTables, Tables, from_blocks

REFLECTION_POINTS = 32  # at 0.4 ns a sample, enough for lifetimes within 0.01 ns of the true reflection's

_NEAR_NS = 3.0  # how far from the plateau's length the delay may be
_EARLIEST_NS = 15.0  # with no plateau to go by; ringing would pass for a reflection before this
_CLEAR = 6  # standard errors


def reflection_points(sample_ns: float) -> int:
    """How many good points to measure on. Fewer samples leave less of the reflection apart from the decay."""
    return round(REFLECTION_POINTS * max(sample_ns / 0.4, 1) ** 2)


def fit_reflection(tables: Tables, shots: NDArray[np.int16], control_v: Floats) -> Tables:
    """Tables whose reflection is measured from some points on tissue, as Kernel.process_many takes them.

    A channel keeps the reflection that it had if none of its points is fit to measure on.
    """
    if tables.settings.reflection != "subtract":
        return tables
    bare = replace(tables, channels=tuple(replace(channel, echo_gain_q30=0) for channel in tables.channels))
    points, traces = Kernel(bare).trace(shots, control_v)
    channels = []
    for index, channel in enumerate(tables.channels):
        fits = [
            (int(measurement["irf"]), trace)
            for measurement, point in zip(points.measurements[:, index], traces, strict=True)
            if measurement["status"] == PointStatus.OK and (trace := point[index])
        ]
        channels.append(_measured(channel, fits, tables.sampling.sample_ns) if fits else channel)
    return replace(tables, channels=tuple(channels))


def _measured(channel: ChannelTables, fits: list[tuple[int, Trace]], sample_ns: float) -> ChannelTables:
    """Regress what no decay can explain on a delayed copy of the fit, for each delay, and take the best."""
    samples = channel.geometry.valid_samples
    if channel.echo_gain_q30:
        first, last = channel.echo_delay_q8 / 256 + np.array([-_NEAR_NS, _NEAR_NS]) / sample_ns
    else:
        first = _EARLIEST_NS / sample_ns
        last = samples
    # The copy's peak has to fall inside the fit.
    delays = np.arange(max(first, FIR_TAPS), min(last, samples - 2 * channel.geometry.lead_samples), 0.125)
    if not delays.size:
        return channel
    phases = np.exp(-2j * np.pi * delays[:, None] * np.fft.rfftfreq(2 * samples))
    products = np.zeros(len(delays))
    energies = np.zeros(len(delays))
    noise = 0.0
    for irf in {irf for irf, _ in fits}:
        # The fit is linear once its constraints are set aside, so points with one IRF can be summed.
        traces = [trace for each, trace in fits if each == irf]
        waveforms_v = np.array([trace.waveform_v for trace in traces])
        fits_v = np.array([trace.fit_v for trace in traces])
        waveform_v = waveforms_v.mean(axis=0)
        fit_v = fits_v.mean(axis=0)
        q = from_blocks(channel.projection[irf])[:, :samples] / 2**30
        copies = np.fft.irfft(np.fft.rfft(fit_v, 2 * samples) * phases)[:, :samples]
        copies -= copies @ q.T @ q
        unexplained = waveform_v - q @ waveform_v @ q
        products += len(traces) * copies @ unexplained
        energies += len(traces) * (copies**2).sum(axis=1)
        noise += float(np.var(waveforms_v - fits_v, axis=1).sum()) / len(fits)
    best = int(np.argmax(products / np.sqrt(energies)))
    clear = products[best] > _CLEAR * np.sqrt(energies[best] * noise)
    gain = min(products[best] / energies[best], MAX_REFLECTION) if clear else 0
    return replace(channel, echo_delay_q8=round(delays[best] * 256), echo_gain_q30=round(gain * 2**30))
