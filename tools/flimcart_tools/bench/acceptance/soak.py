"""A long recorded case on the emulator, with or without faults at random."""

import os
import tempfile
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import numpy as np

import flimcart
from flimcart.recording.reader import Recording
from flimcart_kernel.arrays import Floats
from flimcart_protocol import codec
from flimcart_protocol.messages import REPORTS, SHOTS_PER_POINT, Counters, Welcome, middle_to_last_shot_ns
from flimcart_tools.bench.emulator.devices.cable import DIGEST_BYTES, digest
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Drift, Fault, FaultKind, Scenario
from flimcart_tools.priority import prompt_threads

HANG_S = 60.0  # with no point; far longer than any fault and the warm-up after it

_LAST_POINTS = 60  # after the last fault, to show that the cart is whole again
_RETRY_S = 0.1
_HARMLESS_PULSE_UJ = 1e-6  # with which no soak reaches the UV limit
_FAULT_SHARES = (0.01, 0.3)  # the shortest and longest that a fault lasts, over the mean time between them


@dataclass
class Outcome:
    wanted_points: int
    faults: tuple[Fault, ...]
    device_ns: "array[int]" = field(default_factory=lambda: array("q"))  # of each point that the host took
    received_ns: "array[int]" = field(default_factory=lambda: array("q"))
    latency_ms: Floats = field(default_factory=lambda: np.zeros(0))
    memory_mb: list[tuple[int, float]] = field(default_factory=list)  # the firmware's, by host_ns
    statuses: Counter[str] = field(default_factory=Counter)
    interruptions: Counter[str] = field(default_factory=Counter)
    longest_gap_s: float = 0.0
    firmware_restarted: bool = False
    scans: int = 0
    shots_fired: int = 0
    counters: Counters = field(default_factory=Counters)
    losses: flimcart.Losses | None = None
    recorded: Counter[type] = field(default_factory=Counter)
    wrong_messages: int = 0


def random_faults(seconds: float, every_s: float, seed: int) -> tuple[Fault, ...]:
    """Faults at random times, `every_s` apart on average. Each kind comes once before any repeats."""
    rng = np.random.default_rng(seed)
    faults: list[Fault] = []
    kinds: list[str] = []
    at_s = rng.exponential(every_s)
    while at_s < seconds:
        if not kinds:
            kinds = rng.permutation(get_args(FaultKind)).tolist()
        kind = kinds.pop()
        for_s = every_s * rng.uniform(*_FAULT_SHARES)
        details = {
            "missed_triggers": {"fraction": rng.choice([0.02, 0.3, 1.0])},
            "dead_channel": {"channel": int(rng.integers(1, 4))},
            "laser_error": {"laser": str(rng.choice(["uv", "aiming"]))},
            "silent_laser": {"laser": str(rng.choice(["uv", "aiming"]))},
            "detector_drift": {"drift": str(rng.choice(get_args(Drift)))},
            "slow_digitizer": {"delay_s": rng.uniform(0, 0.3)},
            "corrupted_bytes": {"bit_flips_per_byte": 10 ** rng.uniform(-5, -2)},
        }.get(kind, {})
        faults.append(Fault.model_validate({"kind": kind, "at_s": at_s, "for_s": for_s, **details}))
        at_s += rng.exponential(every_s)
    return tuple(faults)


def run_soak(scenario: Scenario, seconds: float, recording: Path, advance: Callable[[int], None]) -> Outcome:
    """Record a case of this length, and audit its file. `advance` is told of the seconds that pass."""
    with tempfile.TemporaryDirectory() as folder:
        sent_log = Path(folder) / "sent.digests"
        outcome = _record(scenario.model_copy(update={"sent_log": sent_log}), seconds, recording, advance)
        _audit(recording, sent_log, outcome)
    return outcome


def _record(scenario: Scenario, seconds: float, recording: Path, advance: Callable[[int], None]) -> Outcome:
    outcome = Outcome(round(seconds * scenario.shot_rate_hz / SHOTS_PER_POINT), scenario.fault)
    limits = scenario.limits.model_copy(update={"scan_s": seconds + HANG_S})
    if not scenario.camera and not scenario.fault:
        # With no video the box takes the probe to rest, and a clean soak must be one scan.
        limits = limits.model_copy(update={"pulse_energy_uj": _HARMLESS_PULSE_UJ})
    with Emulator(scenario.model_copy(update={"limits": limits})) as emulator:
        with prompt_threads():
            cart = flimcart.connect(emulator.url)
        with cart:
            cart.record(recording, overwrite=True)
            cart.capture_background()
            _operate(cart, emulator, seconds, outcome, advance)
        ends_ns = [outcome.device_ns[0], outcome.device_ns[-1]] if outcome.device_ns else [0, 1]
        true_ns = np.interp(
            outcome.device_ns, ends_ns, emulator.call("truth", device_ns=ends_ns)["monotonic_ns"]
        )
        to_last_shot_ns = middle_to_last_shot_ns(scenario.shot_rate_hz)
        outcome.latency_ms = (np.array(outcome.received_ns) - true_ns - to_last_shot_ns) / 1e6
    return outcome


def _operate(
    cart: flimcart.Cart, emulator: Emulator, seconds: float, outcome: Outcome, advance: Callable[[int], None]
) -> None:
    pid = emulator.call("state")["firmware_pid"]
    began_s = None
    ticks = 0

    def take(point: flimcart.Point) -> None:
        outcome.device_ns.append(point.device_ns)
        outcome.received_ns.append(point.received_host_ns)
        outcome.statuses[point.status] += 1

    wanted = None if outcome.faults else outcome.wanted_points
    for point in _points_whatever_happens(cart, outcome):
        take(point)
        began_s = began_s or time.monotonic()
        due = int(time.monotonic() - began_s)
        if due > ticks:
            advance(due - ticks)
            ticks = due
            with suppress(OSError):
                outcome.memory_mb.append((time.monotonic_ns(), _resident_mb(pid)))
        if wanted is None and time.monotonic() - began_s >= seconds:
            emulator.call("faults", faults=[])
            wanted = len(outcome.device_ns) + _LAST_POINTS
        if wanted and len(outcome.device_ns) >= wanted:
            break
    emulator.call("faults", faults=[])
    cart.wait_connected(HANG_S)
    scan = cart.stop_scan()
    for event in cart.poll():
        if isinstance(event, flimcart.Point):
            take(event)
    state = emulator.call("state")
    outcome.firmware_restarted = state["firmware_pid"] != pid
    outcome.shots_fired = state["shots_fired_in_all"]
    outcome.scans = scan.number if scan else 0
    outcome.counters = cart.status.counters
    outcome.losses = cart.losses


def _resident_mb(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6


def _points_whatever_happens(cart: flimcart.Cart, outcome: Outcome) -> Iterator[flimcart.Point]:
    """As an operator who resets each fault and starts again, until nothing has come for HANG_S."""
    last_s = time.monotonic()
    trouble = None
    while outcome.longest_gap_s < HANG_S:
        try:
            cart.reset_fault()
            cart.stop_scan()
            yield from (event for event in cart.poll() if isinstance(event, flimcart.Point))
            if cart.status.dose_share >= 1:  # the box has not seen the beam, but the hand is sweeping
                cart.probe_moved()
            if cart.status.background is None:  # as after a change of probe
                cart.capture_background()
            cart.start_scan()
            for point in cart.points():
                outcome.longest_gap_s = max(outcome.longest_gap_s, time.monotonic() - last_s)
                last_s = time.monotonic()
                trouble = None
                yield point
        except flimcart.FlimcartError as error:
            cause = error.cause if isinstance(error, flimcart.CartFault) else type(error).__name__
            if cause != trouble:  # one that lasts through many tries counts once
                outcome.interruptions[cause] += 1
            trouble = cause
            time.sleep(_RETRY_S)
        outcome.longest_gap_s = max(outcome.longest_gap_s, time.monotonic() - last_s)


def _audit(path: Path, sent_log: Path, outcome: Outcome) -> None:
    """Holds each message that the host recorded against those that left the box."""
    log = sent_log.read_bytes()
    sent = {log[start : start + DIGEST_BYTES] for start in range(0, len(log), DIGEST_BYTES)}
    with Recording(path) as recording:
        # The recorder makes the opening Welcome up from the latest status.
        for message, _ in recording.messages(*(kind for kind in REPORTS if kind is not Welcome)):
            outcome.recorded[type(message)] += 1
            if digest(codec.pack(message)) not in sent:
                outcome.wrong_messages += 1
