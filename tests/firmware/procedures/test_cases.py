"""Whose background a scan gets, and which scan it carries on."""

import gc
import weakref

import pytest

from flimcart_protocol.messages import CaptureBackground, Goodbye, Hello, NewCase, ResetFault, StartScan, Stop
from support.box.fake_box import MS

START = StartScan(context="cavity")
RESUME = StartScan(context="cavity", resume=True)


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
        reply = cart.host.ask(START)
        assert reply.error == error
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


def test_a_box_that_does_not_know_the_hosts_case_takes_it_up_and_numbers_on(cart):
    cart.host.ask(Goodbye())
    status = cart.host.ask(Hello(case="0123abcd", numbers_scans=True)).status
    assert (status.case, status.background) == ("0123abcd", None)
    assert "restarted" in cart.host.ask(START).detail
    cart.with_background()
    scan = cart.host.ask(
        StartScan(context="specimen", resume=True, last_number=3, last_resumes=2)
    ).status.scan
    assert (scan.case, scan.number, scan.resumes, scan.context) == ("0123abcd", 4, 2, "specimen")
    cart.host.ask(Stop())
    assert cart.host.ask(StartScan(context="cavity", last_number=1)).status.scan.number == 5


def test_a_host_that_does_not_number_its_scans_gets_a_new_case_from_a_box_that_has_lost_its_own(cart):
    cart.host.ask(Goodbye())
    assert cart.host.ask(Hello(case="0123abcd")).status.case != "0123abcd"


def test_a_box_does_not_resume_its_own_adaptation_after_another_carts_scan(cart):
    cart.scanning().run(300)
    cart.host.ask(Stop())
    cart.host.ask(StartScan(context="cavity", resume=True, last_number=2))
    cart.run(50)
    first_points = [point for point in cart.points if point.index == 0]
    assert [point.scan for point in first_points] == [1, 3]
    assert first_points[0].adaptation == first_points[1].adaptation


def test_a_box_never_repeats_a_case_name_that_could_be_a_patients(cart):
    cart.host.ask(Goodbye())
    assert cart.host.ask(Hello(case="Jane Doe", numbers_scans=True)).status.case != "Jane Doe"


@pytest.mark.parametrize("last", [{"last_number": -1}, {"last_number": 2**63}, {"last_resumes": 4}])
def test_an_impossible_last_scan_is_refused(cart, last):
    assert cart.with_background().host.ask(StartScan(context="cavity", **last)).error == "bad_command"
