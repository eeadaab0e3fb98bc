"""The figure of `flimcart analyze --plot`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from flimcart_kernel.arrays import Floats
from flimcart_kernel.tables.design import Response
from flimcart_tools.lab.analysis.scan_analysis import OnePoint


def plot_scan(
    path: Path, title: str, point: OnePoint, at_s: float, times_s: Floats, lifetimes_ns: Floats
) -> None:
    """For each channel: one point's record, its fit and residual, and the lifetimes of the whole scan."""
    kernel, calibration, shots, control_v = point
    sampling, channels = kernel.tables.sampling, shots.shape[1]
    points, (traces,) = kernel.trace(shots, control_v)
    figure = Figure(figsize=(4.6 * channels, 11), layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes = figure.subplots(4, channels, height_ratios=(2, 3, 1.3, 2), squeeze=False)
    for channel, (record, fit, residual, history) in enumerate(axes.T):
        times_ns = np.arange(sampling.record_samples) * sampling.sample_ns
        record.plot(times_ns, shots[0, channel].T * sampling.volts_per_count, linewidth=0.7)
        record.set(title=f"Channel {channel + 1}: raw shots", xlabel="Time (ns)", ylabel="V")
        trace = traces[channel]
        if trace is None:
            fit.set_title("No fit: the point is not usable on this channel")
        else:
            detector = calibration.detectors[channel]
            response = Response(detector.irf[points.measurements["irf"][0, channel]], detector.irf_step_ns)
            irf = response(
                trace.times_ns - trace.times_ns[kernel.tables.channels[channel].geometry.lead_samples]
            )
            fit.plot(
                trace.times_ns, irf / irf.max() * np.nanmax(trace.fit_v), color="0.7", label="IRF (scaled)"
            )
            fit.plot(trace.times_ns, trace.waveform_v, ".", markersize=4, label="Corrected waveform")
            fit.plot(trace.times_ns, trace.fit_v, linewidth=1, label="Fit")
            fit.set(
                title=f"{points.lifetimes_ns[0, channel]:.2f} ns, {points.snr_db[0, channel]:.1f} dB",
                ylabel="V",
            )
            fit.legend()
            residual.sharex(fit)
            residual.plot(trace.times_ns, 1000 * (trace.waveform_v - trace.fit_v), linewidth=0.8)
        residual.set(xlabel="Time (ns)", ylabel="Residual (mV)")
        history.plot(times_s, lifetimes_ns[:, channel], ".", markersize=2)
        history.axvline(at_s, color="0.7", zorder=0)
        history.set(xlabel="Scan time (s)", ylabel="Lifetime (ns)")
    figure.savefig(path, dpi=110)
