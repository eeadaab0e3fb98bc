"""Whose background a scan gets, and which scan it carries on."""

import gc
import weakref

import pytest

from flimcart_protocol.messages import CaptureBackground, Goodbye, Hello, NewCase, ResetFault, StartScan, Stop
from support.fake_box import MS

START, RESUME = StartScan(context="cavity"), StartScan(context="cavity", resume=True)


def crash(cart):
    cart.host.alive = False
    cart.run(1100)
    cart.host.alive = True


def test_a_new_connection_cannot_scan_on_the_last_patients_background(cart):
    old = cart.scanning().status.case
    cart.host.ask(Goodbye())
    for name in (None, "no such case"):
        status = cart.host.ask(Hello(case=name)).status
        assert (status.background, status.scan, status.interrupted_case) == (None, None, None)
        assert status.case != old and cart.host.ask(START).error == "no_background"
        cart.host.ask(Goodbye())


def test_a_crashed_host_gets_its_case_back_by_name_though_another_program_looked_in(cart):
    old = cart.scanning().status.case
    crash(cart)
    assert cart.other_host.ask(Hello()).status.interrupted_case == old
    cart.other_host.ask(Goodbye())
    status = cart.host.ask(Hello(case=old)).status
    assert (status.case, status.scan.end, status.interrupted_case) == (old, "fault", None)
    cart.host.ask(ResetFault())
    assert cart.host.ask(RESUME).status.scan.resumes == 1


@pytest.mark.parametrize("next_patient", [NewCase(), CaptureBackground()])
def test_a_case_is_gone_once_the_next_has_begun(cart, next_patient):
    old = cart.with_background().status.case
    crash(cart)
    cart.host.ask(Hello())
    cart.shots.on_tissue = False
    assert cart.host.ask(next_patient).error is None
    cart.host.ask(Goodbye())
    assert cart.host.ask(Hello(case=old)).status.background is None


def test_a_remembered_refusal_keeps_no_background_alive(cart):
    background = weakref.ref(cart.with_background().box.cases.current.background)
    assert cart.host.ask(RESUME).error == "no_scan"
    cart.host.ask(NewCase())
    gc.collect()
    assert background() is None


def test_a_background_expires(cart):
    case = cart.with_background().status.case
    for minutes, error in ((239, None), (2, "no_background")):
        cart.now_ns += minutes * 60_000 * MS
        cart.host.ask(Hello(case=case))
        assert (reply := cart.host.ask(START)).error == error
        cart.host.ask(Stop())
    assert "expired after 4 h" in reply.detail and reply.status.background is None


def test_a_resumed_scan_names_the_first_of_its_map_and_keeps_its_context(cart):
    def scan(command):
        reply = cart.host.ask(command)
        cart.host.ask(Stop())
        return reply.error or (reply.status.scan.number, reply.status.scan.context, reply.status.scan.resumes)

    cart.with_background()
    assert [scan(each) for each in (RESUME, StartScan(context="specimen"), RESUME, RESUME, START)] == [
        "no_scan",
        (1, "specimen", None),
        (2, "specimen", 1),
        (3, "specimen", 1),
        (4, "cavity", None),
    ]
    scan(StartScan(context="standard"))
    assert scan(RESUME) == "no_scan"
