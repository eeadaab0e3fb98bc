"""Each timed fault of a scenario, and what the host then sees. Real processes, in real time."""

from itertools import groupby, islice

import numpy as np
import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from support.live_cart import QUICK, REAL_TIME, Events, connect_ready, wait_for

pytestmark = REAL_TIME


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return Events(tmp_path_factory.mktemp("faults") / "events.jsonl")


@pytest.fixture(scope="module")
def emulator(events):
    with Emulator(QUICK, events.path) as emulator:
        yield emulator


@pytest.fixture
def cart(emulator):
    """Through the loopback socket, so that these test it too."""
    emulator.call("faults", faults=[])
    with connect_ready(emulator, emulator.socket_url) as cart:
        yield cart


@pytest.fixture
def scan_with(cart, emulator):
    def scan_with(kind, points=72, **details):
        emulator.call("faults", faults=[{"kind": kind, "at_s": 0.1, "for_s": 0.25, **details}])
        cart.start_scan()
        return list(islice(cart.points(), points))

    return scan_with


@pytest.mark.parametrize(
    ("kind", "details", "status", "dark_channels"),
    [
        ("saturation", {}, "saturated", []),
        ("dead_channel", {"channel": 2}, "weak", [1]),
        ("broken_fibre", {}, "weak", [1, 2]),  # the first still sees the fibre's own glow
    ],
)
def test_bad_light_gets_no_call_with_its_reason_until_it_is_over(
    scan_with, kind, details, status, dark_channels
):
    points = scan_with(kind, **details)
    spell = max(
        (list(run) for ok, run in groupby(points, lambda each: each.status == "ok") if not ok), key=len
    )
    middle = spell[len(spell) // 2]
    assert len(spell) > 20 and {each.label for each in spell} == {None}
    assert (middle.status, np.flatnonzero(np.less(middle.snr_db, 30)).tolist()) == (status, dark_channels)
    assert points[-1].label


def test_a_broken_fibre_shows_in_the_background_as_a_short_one(cart, emulator):
    whole_m = cart.status.background.fibre_length_m
    emulator.call("faults", faults=[{"kind": "broken_fibre"}])
    assert cart.capture_background().fibre_length_m == pytest.approx(0.6 * whole_m, abs=0.1)
    cart.new_case()


def test_missed_triggers_are_counted_and_the_scan_goes_on(cart, scan_with):
    before = cart.status.counters.missed_triggers
    assert len(scan_with("missed_triggers", fraction=0.25)) == 72
    cart.stop_scan()
    assert 10 < cart.status.counters.missed_triggers - before < 60


def test_a_slow_digitizer_makes_points_late_and_loses_none(cart, scan_with):
    points = scan_with("slow_digitizer", delay_s=0.04)
    assert sum(each.received_host_ns - each.host_ns > 40e6 for each in points if each.host_ns) > 20
    assert cart.losses.points_lost == 0


def test_corrupted_bytes_cost_points_which_are_counted(cart, scan_with):
    points = scan_with("corrupted_bytes", bit_flips_per_byte=1e-3)
    scan = cart.stop_scan()
    points += cart.points()
    assert cart.losses.frames_damaged > 0
    assert cart.losses.points_lost == scan.points - len(points) > 0


@pytest.mark.parametrize(
    ("kind", "details", "words"),
    [
        ("open_interlock", {}, "interlock is open"),
        ("laser_error", {"laser": "aiming"}, "aiming laser: it reports a temperature error"),
        ("silent_laser", {}, "UV laser: .* gave no answer"),
        ("missed_triggers", {"fraction": 1}, "check the trigger cable"),
    ],
)
def test_a_hazard_ends_the_scan_with_its_cause_and_stays_latched(
    cart, scan_with, events, kind, details, words
):
    with pytest.raises(flimcart.CartFault, match=words):
        scan_with(kind, 1000, **details)
    wait_for(lambda: {"event": "fault_off", "kind": kind}.items() <= events.faults()[-1].items())
    with pytest.raises(flimcart.CartFault):
        cart.start_scan()
    assert events.dark_at_s()


def test_a_stuck_gate_is_reported_when_the_scan_stops(cart, scan_with, events):
    scan_with("stuck_gate", 30, for_s=60)
    cart.stop_scan()
    assert wait_for(lambda: cart.status.fault).cause == "stray_light"
    wait_for(events.dark_at_s)


def test_an_unplug_ends_the_scan_and_the_sdk_finds_the_cart_again(cart, scan_with, events):
    with pytest.raises(flimcart.LinkLost, match="check the cable"):
        scan_with("unplug", 1000)
    assert cart.wait_connected(20)
    assert cart.status.fault.cause == "host_lost"
    assert events.dark_at_s()


def test_the_socket_and_the_port_serve_one_host_at_a_time(cart, emulator):
    with pytest.raises(flimcart.CartBusy, match="another host"):
        flimcart.connect(emulator.url)
    cart.close()
    with flimcart.connect(emulator.url) as second:
        assert second.info.real_laser is False
