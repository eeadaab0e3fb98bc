"""The case belongs to the host: it outlasts a restart of the box, and a change of cart."""

import os
import signal
from itertools import islice

import flimcart
from flimcart.recording.scans import recorded_scans
from flimcart_tools.bench.emulator.launcher import Emulator
from support.host.scenes import cavity
from support.live_cart import QUICK, REAL_TIME, Events, wait_for

pytestmark = REAL_TIME


def scan(cart, live, **options):
    """It leaves the scan running."""
    cart.reset_fault()
    cart.capture_background()
    number = cart.start_scan(**options).number
    wait_for(lambda: live.take_events() or any(getattr(each, "scan", None) == number for each in live.events))


def test_a_case_outlasts_a_restart_and_a_change_of_cart_and_a_new_one_ends_the_recording(tmp_path):
    events = Events(tmp_path / "events")
    port = tmp_path / "port"
    path = tmp_path / "case.flimrec"
    with Emulator(QUICK, events.path) as first, Emulator(QUICK) as spare:
        port.symlink_to(first.url.removeprefix("serial:"))
        with flimcart.connect(f"serial:{port}", timeout_s=20) as cart:
            case = cart.status.case
            recorder = cart.record(path, raw=False)
            live = flimcart.LiveOverlay(cart)
            live.update(cavity())
            mark = live.mark("here", (300, 200))
            scan(cart, live)

            os.kill(events.firmware_pid, signal.SIGKILL)
            wait_for(lambda: cart.reconnections == 1 and cart.connected)
            live.take_events()
            assert (cart.status.case, cart.status.background) == (case, None)
            assert live.scans[-1].end == "cart_lost"
            scan(cart, live, resume=True)

            port.unlink()
            port.symlink_to(spare.url.removeprefix("serial:"))
            first.close()
            wait_for(lambda: cart.reconnections == 2 and cart.connected)
            scan(cart, live)
            cart.stop_scan()
            assert [(each.case, each.numbers) for each in live.scans] == [(case, [1, 2]), (case, [3])]
            assert live.marks == [mark]

            assert cart.new_case() != case
            assert cart.recorder is None and not recorder.active
    with flimcart.Recording(path) as recording:
        scans = recorded_scans(recording)
        assert {status.case for status, _ in recording.messages(flimcart.Status)} == {case}
    assert {key: each.map for key, each in scans.items()} == {(case, 1): 1, (case, 2): 1, (case, 3): 3}


def test_another_connection_numbers_on_from_the_cases_last_scan(cart):
    last = cart.start_scan()
    list(islice(cart.points(), 5))
    cart.close()
    with Emulator(QUICK) as spare, flimcart.connect(spare.url, case=last.case, timeout_s=20) as other:
        other.capture_background()
        scan = other.start_scan()
    assert (scan.case, scan.number) == (last.case, last.number + 1)
