"""What the firmware relies on from each kind of driver. Call these from your own driver's tests.

Each takes an open driver and raises NonConformant at the first broken promise.
"""

import time
from collections.abc import Callable
from itertools import cycle

import numpy as np

from flimcart_firmware.drivers import MAX_GAIN_CHANGE_S, Camera, Digitizer, GainDac, Gate, Laser, Now, Shots

_QUICK_S = 0.005
_GATE_CALL_S = 0.001  # the loop makes three for each point
_TRIES = 21
_SHOTS = 96
_READ_S = 0.01
_SHORT_READ_S = 0.002
_RATE_TOLERANCE = 0.1
_VOLTS_TOLERANCE = 0.005
_MOST_POLL_PERIOD_S = 2
_FRAMES = 5
_FRAME_AGE_NS = (-1_000_000, 2_000_000_000)  # the least and the most
# What a gate lets pass: UV, and aiming light.
_DARK = (False, False)
_BOTH_LIT = (True, True)
_TOGGLE_S = 0.005
_RESET_S = 0.01  # with both enables low, for the latch
_FOLLOW_S = 0.03  # for the outputs to follow
_STILL_OPEN_S = 0.08  # after a toggle
_SHUT_S = 0.15


class NonConformant(AssertionError):
    """The driver, or its hardware, broke a promise that the message names."""


def check_digitizer(digitizer: Digitizer, now: Now, set_triggers: Callable[[bool], None]) -> float:
    """Check a digitizer's time-outs, arrays and time stamps.

    `now` gives `device_ns`. `set_triggers` starts and stops a pulse train at the digitizer's rate, which is
    stopped to begin with. Returns the median time in seconds from a read's newest stamp to its return.
    """
    _require(digitizer.read(_READ_S) is None, "it gave shots with no triggers")
    waited_s = _typical_s(lambda: digitizer.read(_SHORT_READ_S))
    _require(waited_s < _SHORT_READ_S + _QUICK_S, "read() overstays its time-out")
    began_ns = now()
    times_ns: list[int] = []
    delays_ns: list[int] = []
    set_triggers(True)
    deadline = time.monotonic() + 2 + _SHOTS / digitizer.shot_rate_hz
    try:
        while len(times_ns) < _SHOTS and time.monotonic() < deadline:
            shots = digitizer.read(_READ_S)
            if shots:
                delays_ns.append(now() - int(shots.device_ns[-1]))
                _check_shots(digitizer, shots, began_ns, now())
                times_ns += shots.device_ns.tolist()
    finally:
        set_triggers(False)
    _require(len(times_ns) >= _SHOTS, f"only {len(times_ns)} of {_SHOTS} shots came")
    gaps_ns = np.diff(times_ns)
    _require(bool((gaps_ns > 0).all()), "stamps do not rise")
    periods = float(np.median(gaps_ns)) * digitizer.shot_rate_hz / 1e9
    _require(abs(periods - 1) < _RATE_TOLERANCE, "shots do not come at shot_rate_hz")
    digitizer.restart()
    return float(np.median(delays_ns)) / 1e9


def check_gain(dac: GainDac, most_v: float = 2.0) -> None:
    """Check a gain converter's voltages and speed. It takes them as far as `most_v` volts, and back to 0."""
    wanted = [most_v / 2 * (1 + channel / 3) for channel in range(dac.channels)]
    applied = dac.set(wanted)
    _require(len(applied) == dac.channels, "set() does not return a voltage for each channel")
    _require(np.allclose(applied, wanted, atol=_VOLTS_TOLERANCE), f"asked for {wanted} V and got {applied}")
    _require(dac.set(applied) == applied, "setting the voltages that it returned changes them")
    _require(dac.settle_s >= 0, "settle_s is negative")
    levels = cycle(([0.0] * dac.channels, wanted))  # a driver may skip a voltage that has not changed
    write_s = _typical_s(lambda: dac.set(next(levels)))
    dac.set([0.0] * dac.channels)
    _require(
        write_s + dac.settle_s <= MAX_GAIN_CHANGE_S,
        f"set() takes {write_s * 1000:.2f} ms and settling {dac.settle_s * 1000:.2f} ms: "
        f"together they must fit in {MAX_GAIN_CHANGE_S * 1000:g} ms, between two shots",
    )


def check_gate(gate: Gate, lit: Callable[[], tuple[bool, bool]]) -> None:
    """Check a gate's driver and its circuit, with the interlock closed. It opens the gate.

    `lit` says whether UV and aiming light would pass now.
    """

    def after(seconds: float, *, toggling: bool = False) -> tuple[bool, bool]:
        _wait(gate, seconds, toggling)
        return lit()

    _require(gate.switches().interlock_closed, "the interlock reads as open")
    for name, call in (
        ("switches", gate.switches),
        ("toggle", gate.toggle),
        ("enable", lambda: gate.enable(uv=False, aiming=False, lamp=False)),
    ):
        _require(_typical_s(call) < _GATE_CALL_S, f"{name}() takes over {_GATE_CALL_S * 1000:g} ms")
    try:
        _require(after(_FOLLOW_S, toggling=True) == _DARK, "light passes without an enable")
        for uv, aiming in ((True, False), (False, True), _BOTH_LIT):
            gate.enable(uv=uv, aiming=aiming, lamp=True)
            followed = after(_FOLLOW_S, toggling=True) == (uv, aiming)
            _require(followed, f"the enables uv={uv}, aiming={aiming} are not followed")
        gate.toggle()
        held = after(_STILL_OPEN_S) == _BOTH_LIT
        _require(held, "the gate shuts within 80 ms of a toggle, and must hold 120")
        gate.toggle()
        _require(after(_SHUT_S) == _DARK, "light passes 150 ms after the last toggle")
        _require(after(_FOLLOW_S, toggling=True) == _DARK, "the gate reopens by itself when toggles resume")
        # A broken edge detector holds the gate open on one level alone, and one toggle changes the level.
        for _ in range(2):
            gate.enable(uv=False, aiming=False, lamp=True)
            after(_RESET_S)
            gate.toggle()
            gate.enable(uv=True, aiming=True, lamp=True)
            _require(after(_FOLLOW_S) == _BOTH_LIT, "the gate does not open on one edge of keep_alive")
            _require(after(_SHUT_S - _FOLLOW_S) == _DARK, "light passes 150 ms after the last toggle")
    finally:
        gate.enable(uv=False, aiming=False, lamp=False)


def check_open_interlock(gate: Gate, lit: Callable[[], tuple[bool, bool]]) -> None:
    """Check that the gate stays shut with the interlock open. `lit` is as for `check_gate`."""
    _require(not gate.switches().interlock_closed, "the interlock reads as closed")
    try:
        _wait(gate, _RESET_S, toggling=True)
        gate.enable(uv=True, aiming=True, lamp=True)
        _wait(gate, _FOLLOW_S, toggling=True)
        _require(lit() == _DARK, "light passes with the interlock open")
    finally:
        gate.enable(uv=False, aiming=False, lamp=False)


def check_laser_off(laser: Laser) -> None:
    """Make the part of `check_laser` that gives no light."""
    _require(0 < laser.poll_period_s <= _MOST_POLL_PERIOD_S, "poll_period_s is not between 0 and 2 s")
    laser.switch(False)
    laser.clear_fault()
    _require(not laser.is_on(), "it is on after switch(False) and clear_fault()")


def check_laser(laser: Laser, warm_up_s: float = 120.0) -> None:
    """Check that a laser comes on within `warm_up_s`, and goes off. Shut the gate or block the beam first."""
    check_laser_off(laser)
    try:
        laser.switch(True)
        deadline = time.monotonic() + warm_up_s
        while not laser.is_on():
            _require(time.monotonic() < deadline, f"it did not come on in {warm_up_s:g} s")
            time.sleep(laser.poll_period_s)
    finally:
        laser.switch(False)
    _require(not laser.is_on(), "it stays on after switch(False)")
    laser.power_down()
    _require(not laser.is_on(), "it is on after power_down()")


def check_camera(camera: Camera, now: Now) -> None:
    """Check a camera's frames and time stamps. Give it a live picture. `now` gives `device_ns`."""
    youngest_ns, oldest_ns = _FRAME_AGE_NS
    previous_ns = None
    for _ in range(_FRAMES):
        frame = camera.read()
        _require(frame.bgr.dtype == np.uint8 and frame.bgr.shape[2:] == (3,), "frames are not 8-bit BGR")
        _require(youngest_ns <= now() - frame.device_ns < oldest_ns, "stamps are not recent device_ns")
        _require(previous_ns is None or frame.device_ns > previous_ns, "stamps do not rise")
        previous_ns = frame.device_ns
    _require(camera.notice is None, f"it says: {camera.notice}")


def _check_shots(digitizer: Digitizer, shots: Shots, began_ns: int, now_ns: int) -> None:
    shape = (digitizer.channels, len(shots.device_ns), digitizer.sampling.record_samples)
    _require(shots.counts.shape == shape, f"counts are {shots.counts.shape}, not {shape}")
    _require(shots.counts.dtype == np.int16, "counts are not int16")
    _require(began_ns <= shots.device_ns[0] and shots.device_ns[-1] <= now_ns, "stamps are not device_ns")
    _require(shots.overruns == 0, "it reported overruns while being read promptly")


def _wait(gate: Gate, seconds: float, toggling: bool) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(_TOGGLE_S)
        if toggling:
            gate.toggle()


def _typical_s(call: Callable[[], object]) -> float:
    def timed() -> float:
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    return float(np.median([timed() for _ in range(_TRIES)]))


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise NonConformant(otherwise)
