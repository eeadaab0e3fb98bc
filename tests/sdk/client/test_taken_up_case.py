"""A case that a host or a box did not begin, with the real SDK and the real box on a fake clock."""

import pytest

import flimcart
from flimcart.case.scan_map import misses_earlier_scans
from flimcart.stream import known_scans
from flimcart_protocol import messages
from support.box.fake_box import FakeBox
from support.host.fake_threads import fake_threads
from support.host.fake_wire import Wire
from support.host.scripted_host import Host


@pytest.fixture
def restart_host(monkeypatch):
    def forget():
        monkeypatch.setattr(known_scans, "_last_scans", {})
        monkeypatch.setattr(known_scans, "_followed_from_start", set())

    forget()
    return forget


@pytest.fixture
def box(tmp_path, monkeypatch, restart_host):
    box = FakeBox(tmp_path)
    box.host.ask(messages.Goodbye())
    box.host.reading = False
    with fake_threads(lambda: box.now_ns, lambda: box.run(0.001)) as threads:
        monkeypatch.setattr("flimcart.client.cart.open_transport", Wire(threads, box.host.port).open)
        yield box


def restart_box(box):
    box.box.cases.begin()  # which forgets every case


def scan_and_doubt(box, case, restore=None):
    """Scan in that case. Returns whether the host then says that it missed scans."""
    with flimcart.connect(case=case) as cart:
        live = flimcart.LiveCase(cart)
        if restore:
            live.restore(restore)
        box.with_background()
        assert cart.start_scan().case == case
        cart.stop_scan()
        live.take_events()
        return misses_earlier_scans(live.scans)


def test_scans_that_both_host_and_box_have_forgotten_are_not_taken_for_none(box, restart_host):
    with flimcart.connect() as cart:
        box.with_background()
        case = cart.start_scan().case
    restart_host()
    restart_box(box)
    assert scan_and_doubt(box, case)
    assert scan_and_doubt(box, case)  # nor at the next scan


@pytest.mark.parametrize("restarted", ["host", "box"])
@pytest.mark.parametrize("by_new_case", [False, True])
def test_either_end_can_vouch_that_a_case_had_no_scan(box, restart_host, restarted, by_new_case):
    with flimcart.connect() as cart:
        case = cart.new_case() if by_new_case else cart.status.case
    if restarted == "host":
        restart_host()
    else:
        restart_box(box)
    assert not scan_and_doubt(box, case)


def test_so_can_a_restored_recording(box, tmp_path):
    host = Host(speed_px=0, scan=None)
    host.report(case="0123abcd")
    host.pending.append(host.cart.status)
    path = tmp_path / "case.flimrec"
    with host.record(path):
        host.run(2)
        host.live.mark("before any scan", (100, 100))
    assert not scan_and_doubt(box, flimcart.recorded_case(path), restore=path)


def test_an_unknown_scan_cannot_be_resumed(box):
    with flimcart.connect(case="0123abcd") as cart:
        box.with_background()
        with pytest.raises(flimcart.Refused, match="no scan to resume"):
            cart.start_scan(resume=True)
