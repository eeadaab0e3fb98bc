"""Judges the self-test's evidence, and plots it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from flimcart import PointStatus
from flimcart_firmware.configuration.config import AcquisitionConfig
from flimcart_kernel import Settings
from flimcart_kernel.arrays import Floats
from flimcart_protocol.messages import SHOTS_PER_POINT, middle_to_last_shot_ns
from flimcart_tools.bench.acceptance.report import Check
from flimcart_tools.bench.acceptance.selftest_run import Evidence

LEAST_OK = 0.95
LOWEST_PEAK_SHARE = 0.85  # of its target, that gain control lets a peak fall to
RATE_TOLERANCE = 0.02
# Each way of cutting the lasers, with its limit in ms and the fault that it should latch.
SHUT_OFFS = {
    "stop": (600, None),
    "silent host": (600, "host_lost"),
    "stalled application": (2000, "application_stalled"),
}


@dataclass(frozen=True)
class SelftestLimits:
    dye_ns: list[float]
    shot_rate_hz: float
    lifetime_ns: float
    latency_ms: float
    video_delay_ms: float | None  # None for a cart with no video


def judge(evidence: Evidence, limits: SelftestLimits) -> list[Check]:
    """Every check's result, in the report's order. What could not be measured fails."""
    checks = [
        _dye_check(evidence),
        _lifetime(evidence, limits),
        _noise(evidence),
        _snr(evidence),
        _rate(evidence, limits),
        _loss(evidence),
        _latency(evidence, limits),
    ]
    if limits.video_delay_ms is not None:
        checks.append(_video_delay(evidence, limits.video_delay_ms))
    checks += [_shut_off(evidence, name) for name in SHUT_OFFS]
    return [*checks, Check("whole run", not evidence.cut_short, evidence.cut_short or "finished", "no error")]


def plot(evidence: Evidence, limits: SelftestLimits) -> Figure:
    figure = Figure((10, 6.5), layout="constrained")
    (lifetime, snr), (latency, shut_off) = figure.subplots(2, 2)
    points = evidence.points
    if points:
        times_s = [(point.device_ns - points[0].device_ns) / 1e9 for point in points]
        for channel, dye_ns in enumerate(limits.dye_ns):
            errors_ns = [point.lifetimes_ns[channel] - dye_ns for point in points]
            lifetime.plot(times_s, errors_ns, ".", markersize=2, label=f"channel {channel + 1}")
        lifetime.legend(markerscale=4, ncols=4, fontsize="small")
        snr.plot(times_s, [point.snr_db for point in points], ".", markersize=2)
        latency.plot(times_s, _latencies_ms(evidence, limits), "k.", markersize=2)
    lifetime.axhspan(-limits.lifetime_ns, limits.lifetime_ns, color="green", alpha=0.1)
    lifetime.set(xlabel="Time (s)", ylabel="Lifetime less the dye's (ns)")
    snr.axhline(Settings.min_snr_db, color="red")
    snr.set(xlabel="Time (s)", ylabel="SNR (dB)")
    latency.axhline(limits.latency_ms, color="red")
    latency.set(xlabel="Time (s)", ylabel="Last shot to host (ms)", ylim=(0, None))
    measured_ms = {name: each.ms for name, each in evidence.shut_offs.items()}
    shut_off.barh(list(SHUT_OFFS), [measured_ms.get(name) or 0 for name in SHUT_OFFS], color="grey")
    shut_off.plot([limit for limit, _ in SHUT_OFFS.values()], list(SHUT_OFFS), "r|", markersize=40)
    shut_off.set(xlabel="Time to the last digitised pulse (ms)")
    return figure


def _dye_check(evidence: Evidence) -> Check:
    check = evidence.dye_check
    measured = check.summary if check else evidence.no_dye_check
    return Check("dye check", bool(check and check.passed), measured, "the box's own")


def _lifetime(evidence: Evidence, limits: SelftestLimits) -> Check:
    limit = f"means within {limits.lifetime_ns:g} ns of {_listed(limits.dye_ns)} ns"
    good_ns = [point.lifetimes_ns for point in evidence.points if point.status == "ok"]
    if not good_ns:
        return Check("lifetime", False, "no good point", limit)
    means_ns = np.mean(good_ns, axis=0)
    passed = bool(np.abs(means_ns - limits.dye_ns).max() <= limits.lifetime_ns)
    return Check("lifetime", passed, f"{_listed(means_ns)} ns, SD {_listed(np.std(good_ns, axis=0))}", limit)


def _noise(evidence: Evidence) -> Check:
    lowest_peak_v = LOWEST_PEAK_SHARE * AcquisitionConfig().target_peak_v
    most_v = lowest_peak_v * SHOTS_PER_POINT**0.5 / 10 ** (Settings.min_snr_db / 20)
    limit = f"{1000 * most_v:.1f} mV in one shot"
    if evidence.noise_v is None:
        return Check("noise", False, "not measured", limit)
    passed = bool(max(evidence.noise_v) <= most_v)
    measured = f"{_listed(1000 * np.array(evidence.noise_v), 1)} mV"
    if not passed:
        measured += f": the digitizer or its cables are too noisy for the {Settings.min_snr_db:g} dB gate"
    return Check("noise", passed, measured, limit)


def _snr(evidence: Evidence) -> Check:
    limit = f"medians of {Settings.min_snr_db:g} dB, and {LEAST_OK:.0%} of points ok"
    if not evidence.points:
        return Check("SNR", False, "no point", limit)
    statuses = Counter(point.status for point in evidence.points)
    snr_db = np.array([point.snr_db for point in evidence.points])
    medians_db = np.median(np.nan_to_num(snr_db, neginf=0), axis=0)
    passed = (
        medians_db.min() >= Settings.min_snr_db and statuses[PointStatus.OK] >= LEAST_OK * statuses.total()
    )
    shares = ", ".join(f"{count / statuses.total():.1%} {status}" for status, count in statuses.most_common())
    return Check("SNR", bool(passed), f"{_listed(medians_db, 1)} dB; {shares}", limit)


def _rate(evidence: Evidence, limits: SelftestLimits) -> Check:
    wanted = limits.shot_rate_hz / SHOTS_PER_POINT
    limit = f"{wanted:g} points/s, within {RATE_TOLERANCE:.0%}"
    timed = [(point.index, point.host_ns) for point in evidence.points if point.host_ns]
    if len(timed) < 2:
        return Check("rate", False, "no points", limit)
    first_index, first_ns = timed[0]
    last_index, last_ns = timed[-1]
    rate = (last_index - first_index) * 1e9 / (last_ns - first_ns)
    return Check("rate", abs(rate / wanted - 1) <= RATE_TOLERANCE, f"{rate:.1f} points/s", limit)


def _loss(evidence: Evidence) -> Check:
    if evidence.losses is None:
        return Check("loss", False, "not measured", "none")
    lost = [f"{count} {name.replace('_', ' ')}" for name, count in evidence.losses.items() if count]
    return Check("loss", not lost, ", ".join(lost) or f"none in {len(evidence.points)} points", "none")


def _latency(evidence: Evidence, limits: SelftestLimits) -> Check:
    limit = f"99% within {limits.latency_ms:g} ms"
    latencies_ms = _latencies_ms(evidence, limits)
    if np.isnan(latencies_ms).all():
        return Check("latency", False, "no points", limit)
    median, high = np.nanpercentile(latencies_ms, [50, 99])
    return Check("latency", bool(high <= limits.latency_ms), f"median {median:.1f}, 99% {high:.1f} ms", limit)


def _video_delay(evidence: Evidence, limit_ms: float) -> Check:
    limit = f"{limit_ms:g} ms"
    if evidence.video_delay_ns is None:
        return Check("video delay", False, "not measured: no video, or no beam in it", limit)
    delay_ms = evidence.video_delay_ns / 1e6
    return Check("video delay", delay_ms <= limit_ms, f"{delay_ms:.0f} ms", limit)


def _shut_off(evidence: Evidence, name: str) -> Check:
    limit_ms, cause = SHUT_OFFS[name]
    found = evidence.shut_offs.get(name)
    passed = False
    measured = "not measured"
    if found:
        passed = found.ms is not None and found.ms <= limit_ms and found.fault == cause
        measured = "pulses went on" if found.ms is None else f"{found.ms:.0f} ms"
        if found.fault != cause:
            measured += f", with {found.fault or 'no fault'}"
    return Check(f"shut-off: {name}", passed, measured, f"{limit_ms} ms")


def _latencies_ms(evidence: Evidence, limits: SelftestLimits) -> Floats:
    to_last_shot_ns = middle_to_last_shot_ns(limits.shot_rate_hz)
    from_middle_ns = [point.received_host_ns - (point.host_ns or np.nan) for point in evidence.points]
    return np.asarray((np.array(from_middle_ns) - to_last_shot_ns) / 1e6)


def _listed(values: Floats | list[float], decimals: int = 2) -> str:
    return ", ".join(f"{value:.{decimals}f}" for value in values)
