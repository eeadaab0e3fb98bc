"""The figure of `flimcart analyze --plot`."""

import numpy as np
from matplotlib.figure import Figure

from flimcart_tools.lab.analysis.columns import Columns
from flimcart_tools.lab.analysis.decays import channel_fits
from flimcart_tools.lab.analysis.recorded.recording_analysis import RecordingAnalysis
from flimcart_tools.lab.analysis.scan_analysis import ScanAnalysis


def plot_scan(
    analysis: ScanAnalysis | RecordingAnalysis, name: str, table: Columns, point: int | None
) -> Figure:
    """For each channel: one point's record, its fit and residual, and the lifetimes of the whole scan."""
    channels = analysis.channels
    times_s = table["time_s"]
    lifetimes_ns = np.column_stack([table[f"lifetime{n + 1}_ns"] for n in range(channels)])
    if point is None:
        usable = np.flatnonzero(np.isfinite(lifetimes_ns).all(axis=1))
        point = int(usable[len(usable) // 2]) if usable.size else 0
    shots = analysis.one_point(point)
    sampling = shots.kernel.tables.sampling
    fits = {fit.channel: fit for _, fit in channel_fits(shots)}
    figure = Figure(figsize=(4.6 * channels, 11), layout="constrained")
    figure.suptitle(f"{'SIMULATED: ' if analysis.simulated else ''}{name}, point {point}", parse_math=False)
    axes = figure.subplots(4, channels, height_ratios=(2, 3, 1.3, 2), squeeze=False)
    for channel, (record, fit, residual, history) in enumerate(axes.T):
        times_ns = np.arange(sampling.record_samples) * sampling.sample_ns
        record.plot(times_ns, shots.counts[0, channel].T * sampling.volts_per_count, linewidth=0.7)
        record.set(title=f"Channel {channel + 1}: raw shots", xlabel="Time (ns)", ylabel="V")
        found = fits.get(channel)
        if found is None:
            fit.set_title("No fit: the point is not usable on this channel")
        else:
            trace = found.trace
            irf = found.response(found.since_ns)
            fit.plot(
                trace.times_ns, irf / irf.max() * np.nanmax(trace.fit_v), color="0.7", label="IRF (scaled)"
            )
            fit.plot(trace.times_ns, trace.waveform_v, ".", markersize=4, label="Corrected waveform")
            fit.plot(trace.times_ns, trace.fit_v, linewidth=1, label="Fit")
            snr_db = 20 * np.log10(np.nanmax(trace.waveform_v) / found.noise_v)
            fit.set(title=f"{found.lifetime_ns:.2f} ns, {snr_db:.1f} dB", ylabel="V")
            fit.legend()
            residual.sharex(fit)
            residual.plot(trace.times_ns, 1000 * (trace.waveform_v - trace.fit_v), linewidth=0.8)
        residual.set(xlabel="Time (ns)", ylabel="Residual (mV)")
        history.plot(times_s, lifetimes_ns[:, channel], ".", markersize=2)
        history.axvline(times_s[point], color="0.7", zorder=0)
        history.set(xlabel="Scan time (s)", ylabel="Lifetime (ns)")
    return figure
