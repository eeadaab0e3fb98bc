"""The figure of `flimcart analyze --plot`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from flimcart_tools.lab.analysis.blocks import WaveformAnalysis
from flimcart_tools.lab.analysis.decays import ChannelFit, channel_fits
from flimcart_tools.lab.analysis.results.kept_points import KeptPoints

_GREY = "0.7"


def plot_scan(analysis: WaveformAnalysis, name: str, kept: KeptPoints, point: int | None) -> Figure:
    """For each channel: one point's shots, its fit and residual, and the lifetimes of the whole scan.

    With no `point`, the middle one of those that have every lifetime is drawn.
    """
    channels = analysis.channels
    times_s = kept.column("time_s")
    lifetimes_ns = np.column_stack([kept.column(f"lifetime{channel + 1}_ns") for channel in range(channels)])
    if point is None:
        usable = np.flatnonzero(np.isfinite(lifetimes_ns).all(axis=1))
        point = int(usable[len(usable) // 2]) if usable.size else 0
    shots = analysis.one_point(point)
    fits = {fit.channel: fit for _, fit in channel_fits(shots)}
    sampling = shots.kernel.tables.sampling
    times_ns = np.arange(sampling.record_samples) * sampling.sample_ns

    figure = Figure(figsize=(4.6 * channels, 11), layout="constrained")
    figure.suptitle(f"{'SIMULATED: ' if analysis.simulated else ''}{name}, point {point}", parse_math=False)
    axes = figure.subplots(4, channels, height_ratios=(2, 3, 1.3, 2), squeeze=False)
    for channel, (record, fit, residual, history) in enumerate(axes.T):
        record.plot(times_ns, shots.counts[0, channel].T * sampling.volts_per_count, linewidth=0.7)
        record.set(title=f"Channel {channel + 1}: raw shots", xlabel="Time (ns)", ylabel="V")
        if channel in fits:
            _plot_fit(fits[channel], fit, residual)
        else:
            fit.set_title("No fit: the point is not usable on this channel")
        residual.set(xlabel="Time (ns)", ylabel="Residual (mV)")
        history.plot(times_s, lifetimes_ns[:, channel], ".", markersize=2)
        history.axvline(times_s[point], color=_GREY, zorder=0)
        history.set(xlabel="Scan time (s)", ylabel="Lifetime (ns)")
    return figure


def _plot_fit(found: ChannelFit, fit: Axes, residual: Axes) -> None:
    trace = found.trace
    irf = found.response(found.since_ns)
    fit.plot(trace.times_ns, irf / irf.max() * np.nanmax(trace.fit_v), color=_GREY, label="IRF (scaled)")
    fit.plot(trace.times_ns, trace.waveform_v, ".", markersize=4, label="Corrected waveform")
    fit.plot(trace.times_ns, trace.fit_v, linewidth=1, label="Fit")
    snr_db = 20 * np.log10(np.nanmax(trace.waveform_v) / found.noise_v)
    fit.set(title=f"{found.lifetime_ns:.2f} ns, {snr_db:.1f} dB", ylabel="V")
    fit.legend()
    residual.sharex(fit)
    residual.plot(trace.times_ns, 1000 * (trace.waveform_v - trace.fit_v), linewidth=0.8)
