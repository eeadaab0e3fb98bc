"""Judges a soak, and plots it."""

import numpy as np
from matplotlib.figure import Figure

from flimcart_kernel.arrays import Floats
from flimcart_protocol.messages import Measurement, Waveforms
from flimcart_tools.bench.acceptance.report import Check
from flimcart_tools.bench.acceptance.soak import HANG_S, Outcome

MAX_MEMORY_MB = 150
MAX_GROWTH_MB = 2
MAX_SLOWING_MS = 1
_PARTS = 10
_PLOTTED_PARTS = 120
_LEAST_S = 240  # in a shorter run, flatness would mean nothing
# The box cannot know just when a shutter moved, or when an open interlock cut the light.
_DOUBTFUL_PER_EMISSION = 16


def judge(outcome: Outcome) -> list[Check]:
    checks = [
        _no_crash(outcome),
        _no_hang(outcome),
        _no_wrong_message(outcome),
        _points_counted(outcome),
        _shots_counted(outcome),
    ]
    if not outcome.faults:
        checks.append(_no_point_lost(outcome))
    if len(outcome.memory_mb) >= _LEAST_S:  # it is read once a second
        checks += [_flat_memory(outcome), _flat_latency(outcome)]
    return checks


def _no_crash(outcome: Outcome) -> Check:
    return Check(
        "no crash", not outcome.firmware_restarted, f"{outcome.firmware_restarted:d} restarts", "none"
    )


def _no_hang(outcome: Outcome) -> Check:
    gap_s = outcome.longest_gap_s
    return Check("no hang", gap_s < HANG_S, f"longest gap {gap_s:.1f} s", f"{HANG_S:g} s")


def _no_wrong_message(outcome: Outcome) -> Check:
    messages = outcome.recorded.total()
    passed = messages > 0 and outcome.wrong_messages == 0
    return Check("no wrong message", passed, f"{outcome.wrong_messages} of {messages}", "none")


def _points_counted(outcome: Outcome) -> Check:
    assert outcome.losses is not None
    made = outcome.counters.points
    taken = len(outcome.device_ns)
    lost = outcome.losses.points_lost + outcome.losses.points_dropped
    measured = f"{made} made, {taken} taken, {lost} counted as lost"
    return Check("points counted", made == taken + lost, measured, "they add up")


def _shots_counted(outcome: Outcome) -> Check:
    box = outcome.counters
    unseen = outcome.shots_fired - box.shots - box.missed_triggers - box.overruns
    measured = (
        f"{outcome.shots_fired} fired = {box.shots} read + {box.missed_triggers} missed"
        f" + {box.overruns} overrun + {unseen} unseen"
    )
    if not outcome.faults:
        return Check("shots counted", unseen == 0, measured, "none unseen")
    passed = abs(unseen) <= _DOUBTFUL_PER_EMISSION * outcome.scans
    return Check("shots counted", passed, measured, f"within {_DOUBTFUL_PER_EMISSION} a scan")


def _no_point_lost(outcome: Outcome) -> Check:
    taken = len(outcome.device_ns)
    recorded = outcome.recorded
    all_there = outcome.counters.points == taken == recorded[Measurement] == recorded[Waveforms]
    passed = all_there and taken >= outcome.wanted_points and outcome.scans == 1
    measured = f"{taken} taken, {recorded[Waveforms]} recorded raw, in {outcome.scans} scan(s)"
    return Check("no point lost", passed, measured, f"{outcome.wanted_points}")


def _flat_memory(outcome: Outcome) -> Check:
    samples_mb = np.array([memory_mb for _, memory_mb in outcome.memory_mb])
    early_mb, late_mb = _early_and_late(samples_mb)
    passed = bool(samples_mb.max() < MAX_MEMORY_MB and late_mb - early_mb <= MAX_GROWTH_MB)
    measured = f"{early_mb:.1f} MB, then {late_mb:.1f}; at most {samples_mb.max():.0f}"
    return Check("flat memory", passed, measured, f"+{MAX_GROWTH_MB} MB, under {MAX_MEMORY_MB}")


def _flat_latency(outcome: Outcome) -> Check:
    early_ms, late_ms = _early_and_late(outcome.latency_ms)
    high_ms = np.percentile(outcome.latency_ms, 99)
    measured = f"median {early_ms:.2f} ms, then {late_ms:.2f}; 99% of all {high_ms:.1f}"
    return Check("flat latency", late_ms - early_ms <= MAX_SLOWING_MS, measured, f"+{MAX_SLOWING_MS} ms")


def _early_and_late(values: Floats) -> tuple[float, float]:
    """The medians of the run's second tenth and its last. In the first, buffers are still filling.

    They are medians since building a background's tables takes some 10 MB for a moment.
    """
    parts = np.array_split(values, _PARTS)
    return float(np.median(parts[1])), float(np.median(parts[-1]))


def plot(outcome: Outcome) -> Figure:
    figure = Figure((10, 6.5), layout="constrained")
    memory, latency, points = figure.subplots(3, sharex=True)
    if outcome.memory_mb:
        began_ns = outcome.received_ns[0]
        times_ns, memory_mb = np.array(outcome.memory_mb).T
        memory.plot((times_ns - began_ns) / 60e9, memory_mb)
        minutes = (np.array(outcome.received_ns) - began_ns) / 60e9
        parts = np.array_split(np.arange(len(minutes)), min(len(minutes), _PLOTTED_PARTS))
        spread_ms = [np.percentile(outcome.latency_ms[part], [50, 99]) for part in parts]
        latency.semilogy([minutes[part].mean() for part in parts], spread_ms, label=["median", "99%"])
        latency.legend()
        points.plot(minutes[::10], np.arange(len(minutes))[::10])
    for fault in outcome.faults:
        points.axvline((fault.at_s or 0) / 60, color="red", alpha=0.2, linewidth=0.5)
    memory.set(ylabel="Firmware memory (MB)")
    latency.set(ylabel="Last shot to host (ms)")
    points.set(
        xlabel="Time (min); a red line is a fault" if outcome.faults else "Time (min)", ylabel="Points"
    )
    return figure
