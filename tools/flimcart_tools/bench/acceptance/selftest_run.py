"""Puts a cart through the self-test, and notes what happened. It judges nothing."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import islice

import numpy as np

import flimcart
from flimcart.client.connection import Connection
from flimcart.client.ports.discovery import open_transport
from flimcart.client.ports.transports import Transport
from flimcart.clock import now_ns
from flimcart_kernel.tables.geometry import MIN_BASELINE_SAMPLES
from flimcart_protocol.messages import DyeCheck
from flimcart_tools.files.output import note
from flimcart_tools.priority import prompt_threads
from flimcart_tools.prompts import place_probe

_BOX_LOSSES = ("missed_triggers", "overruns", "messages_dropped", "damaged_input")
_LIT_POINTS = 12  # that prove emission before it is cut
_DARK_NS = 300_000_000  # with no pulse, after which the last one is taken to be the last
_NOISE_POINTS = 60
_PATIENCE_S = 6.0  # for the pulses to stop
_POLL_S = 0.02
_HEARTBEAT_S = 0.2  # for one to get through


@dataclass(frozen=True)
class ShutOff:
    """`ms` is to the last digitised pulse, and None if pulses never stopped."""

    ms: float | None
    fault: str | None


@dataclass
class Evidence:
    points: list[flimcart.Point] = field(default_factory=list)
    dye_check: DyeCheck | None = None
    no_dye_check: str = "not measured"
    noise_v: list[float] | None = None  # of each channel in one shot, with no light and the least gain
    losses: dict[str, int] | None = None
    video_delay_ns: int | None = None
    shut_offs: dict[str, ShutOff] = field(default_factory=dict)
    cut_short: str | None = None  # why the run did not reach its end


class Gag:
    """A transport that can stop writing, which is all that a box ever sees of a dead host."""

    def __init__(self, url: str) -> None:
        self.on = False
        self._url = url

    def connect(self) -> flimcart.Cart:
        with prompt_threads():
            connection = Connection(self._url, self._open, timeout_s=5.0, queue_size=4096)
        return flimcart.Cart(self._url, connection)

    def read(self) -> bytes:
        return self._transport.read()

    def write(self, data: bytes) -> None:
        if not self.on:
            self._transport.write(data)

    def close(self) -> None:
        self._transport.close()

    def _open(self, serial: str | None) -> Transport:
        self._transport = open_transport(self._url, serial)
        return self


def gather(cart: flimcart.Cart, gag: Gag, seconds: float, dye_ns: list[float]) -> Evidence:
    """Run the self-test. It has a case of its own, so that no patient is left with its background."""
    evidence = Evidence()
    try:
        cart.reset_fault()
        place_probe(cart, "air")
        note("Warming the lasers up, and taking a background.")
        cart.capture_background()
        place_probe(cart, "standard")
        evidence.noise_v = _noise_v(cart)
        note("Checking the detectors on the dye.")
        try:
            evidence.dye_check = cart.check(dye_ns)
        except flimcart.Refused as refusal:
            evidence.no_dye_check = str(refusal)
        note(f"Scanning the dye for {seconds:g} s, then cutting the lasers in three ways.")
        _scan(cart, seconds, evidence)
        _relight(cart, evidence)
        gag.on = True
        evidence.shut_offs["silent host"] = _time_shut_off(cart, now_ns())
        gag.on = False
        time.sleep(_HEARTBEAT_S)
        _relight(cart, evidence)
        evidence.shut_offs["stalled application"] = _time_shut_off(cart, now_ns())
        cart.reset_fault()
    except flimcart.FlimcartError as error:
        evidence.cut_short = str(error)
    finally:
        gag.on = False
        with suppress(flimcart.FlimcartError):
            cart.stop_scan()
            cart.new_case()
    return evidence


def _noise_v(cart: flimcart.Cart) -> list[float] | None:
    cart.poll()
    cart.sample("standard", [0.0] * cart.info.channels, _NOISE_POINTS)
    shots = [event.shots for event in cart.poll() if isinstance(event, flimcart.Waveforms)]
    if not shots:
        return None
    baselines = np.concatenate(shots, axis=1)[..., :MIN_BASELINE_SAMPLES]
    return list(np.sqrt(baselines.var(axis=2, ddof=1).mean(axis=1)) * cart.info.volts_per_count)


def _scan(cart: flimcart.Cart, seconds: float, evidence: Evidence) -> None:
    def losses() -> dict[str, int]:
        return asdict(cart.losses) | {name: getattr(cart.status.counters, name) for name in _BOX_LOSSES}

    cart.poll()
    before = losses()
    cart.start_scan("standard")
    began_s = time.monotonic()
    for point in cart.points():
        evidence.points.append(point)
        if time.monotonic() - began_s >= seconds:
            break
    evidence.video_delay_ns = cart.status.video_delay_ns
    if cart.status.emitting:
        stopped_ns = now_ns()
        cart.stop_scan()
        evidence.shut_offs["stop"] = _time_shut_off(cart, stopped_ns)
    evidence.points += cart.points()
    evidence.losses = {name: count - before[name] for name, count in losses().items()}


def _relight(cart: flimcart.Cart, evidence: Evidence) -> None:
    """Start the lasers again, unless they have once failed to stop."""
    if any(each.ms is None or each.fault == "stray_light" for each in evidence.shut_offs.values()):
        raise flimcart.FlimcartError("the light did not stop when it should: turn the laser's key off")
    cart.reset_fault()
    cart.start_scan("standard")
    if len(list(islice(cart.points(), _LIT_POINTS))) < _LIT_POINTS:
        raise flimcart.FlimcartError("a scan ended by itself before its lasers could be cut")


def _time_shut_off(cart: flimcart.Cart, cut_ns: int) -> ShutOff:
    """Wait for the pulses to end after `cut_ns`. It takes no points, so the application seems stalled."""
    clock = cart.clock
    began_ns = cart.status.scan.started_device_ns if cart.status.scan else 0
    while now_ns() - cut_ns < _PATIENCE_S * 1e9:
        status = cart.status
        fault = status.fault.cause if status.fault else None
        last_ns = status.last_shot_device_ns or 0
        # A status from before this scan's first pulse would also look dark.
        dark = last_ns > began_ns and status.device_ns - last_ns > _DARK_NS
        dark_ns = clock.host_ns(last_ns)
        if dark and dark_ns:
            return ShutOff(max(dark_ns - cut_ns, 0) / 1e6, fault)
        time.sleep(_POLL_S)
    return ShutOff(None, fault)
