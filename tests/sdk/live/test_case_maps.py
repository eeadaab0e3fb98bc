"""The map lasts for the case: resumed scans, earlier scans, marks, and a host that restarts."""

import dataclasses
import zlib

import cv2
import numpy as np
import pytest

import flimcart
from flimcart import WarningKind
from support.host.scenes import cavity
from support.host.scripted_host import SCAN, SIZE, Host, painted

ENDED = dataclasses.replace(SCAN, end="footswitch", points=900)
LILAC = (235, 190, 255, 255)


def scan_patch(host, x=0.4, y=0.5):
    """Rows across a square, with a patch of cancer in its middle."""
    for down in np.linspace(-0.17, 0.17, 24):
        for across in np.linspace(-0.1, 0.1, 32):
            cancer = np.hypot(across * 1280, down * 720) < 55
            host.measure((x + across, y + down), score=1 if cancer else -1)
        host.run()
    host.run(4)


def scanned(**options):
    host = Host(speed_px=0, video_delay_ns=0, **options)
    host.run()
    return host


@pytest.fixture
def host():
    scan_patch(host := scanned())
    return host


def test_a_resumed_scan_adds_to_the_map_and_its_regions_keep_their_numbers(host):
    host.pending += [ENDED, dataclasses.replace(SCAN, number=2, resumes=1)]
    for _ in range(2):
        scan_patch(host, 0.7)
    (scan,) = host.live.scans
    assert (scan.numbers, scan.points, scan.lost) == ([1, 2], 3 * 768, False)
    assert {region.number: round(region.centre[0], -2) for region in scan.regions()} == {1: 500, 2: 900}
    assert "scan 1, cavity, resumed" in host.live.status_line()


def test_an_earlier_scan_stays_and_its_outline_shows_on_tissue_that_has_been_cut(host):
    host.pending += [ENDED, dataclasses.replace(SCAN, number=2)]
    host.tissue[150:210, 226:286] = cavity(1)[300:360, 600:660]
    host.speed_px, host.tissue = 2, np.roll(host.tissue, 2 * host.index, axis=1)
    assert host.run(10) is None
    assert [len(scan.regions()) for scan in host.live.scans] == [1, 0]
    dashes = np.argwhere((host.live.layer(SIZE)[165:200] == LILAC).all(axis=2))[:, ::-1] + (0, 165)
    outline = host.live.scans[0].regions()[0].path / 2 - (20, 0)
    assert len(dashes) > 30
    assert np.percentile(np.linalg.norm(dashes[:, None] - outline, axis=2).min(axis=1), 80) < 4


def test_a_region_that_is_covered_is_hidden_stays_listed_and_comes_back(host):
    tissue = host.tissue.copy()
    host.tissue[120:240, 196:316] = cavity(1)[300:420, 600:720]
    host.run(3)
    (region,) = host.live.overlay.regions()
    assert np.isnan(host.live.tracker.locate([region.centre])).all()
    assert not len(painted(host.live.layer(SIZE), "cancer"))
    assert host.live.layer(SIZE)[160:200, 236:276].any()  # the signs that something is hidden
    host.tissue = tissue
    host.run(4)
    assert host.live.tracker.locate([region.centre])[0] == pytest.approx((256, 180), abs=4)


def test_tissue_that_is_rinsed_and_scanned_again_gets_its_calls_on_the_same_map():
    host = scanned()
    clean = host.tissue.copy()
    cv2.circle(host.tissue, (320, 180), 30, (18, 10, 96), cv2.FILLED)
    for rinsed in (False, True):
        host.run(12)
        for down in np.linspace(-0.17, 0.17, 20):
            for across in np.linspace(-0.1, 0.1, 26):
                bloody = not rinsed and np.hypot(across * 640, down * 360) < 30
                host.measure(
                    (0.5 + across, 0.5 + down), **{"score": None, "status": "blood"} if bloody else {}
                )
            host.run()
        host.run(4)
        assert (host.live.overlay.coverage().no_call > 0.1) != rinsed
        host.tissue = clean
    assert (abs(painted(host.live.layer(SIZE)) - (320, 180)) < 20).all(axis=1).sum() > 1300


def test_a_mark_follows_its_tissue_into_the_next_scan_but_not_the_next_case():
    host = Host(video_delay_ns=0)
    host.run()
    mark = host.live.mark("frozen section A", (400, 200))
    host.pending += [ENDED, dataclasses.replace(SCAN, number=2)]
    host.run(10)
    assert (host.live.marks, mark.scan) == ([mark], 1)
    assert host.live.tracker.locate(mark.anchor)[0] == pytest.approx((340, 200), abs=1)
    assert host.live.layer(SIZE)[190:210, 330:350].any()
    host.pending.append(dataclasses.replace(SCAN, case="b"))
    host.run()
    assert host.live.marks == []


@pytest.mark.parametrize(
    ("text", "xy", "words"),
    [
        ("a", None, "beam is not in view"),
        ("a", (900, 5), "outside"),
        ("a" * 61, (5, 5), "60"),
        ("a\nb", (5, 5), "line"),
    ],
)
def test_a_mark_that_cannot_be_made_says_why(text, xy, words):
    with pytest.raises((flimcart.FlimcartError, ValueError), match=words):
        scanned().live.mark(text, xy)


def test_a_restarted_host_gets_its_maps_and_marks_back_and_finds_the_tissue_again(tmp_path):
    before = scanned()
    with before.record(tmp_path / "case.flimrec"):
        scan_patch(before, 0.7)
        before.pending += [ENDED, dataclasses.replace(SCAN, number=2)]
        scan_patch(before)
        mark = before.live.mark("here", (300, 150))
        before.run(16)
    after = Host(speed_px=0, scan=dataclasses.replace(ENDED, number=2), video_delay_ns=0)
    after.tissue = cavity()[160:520, 40:]
    after.live.restore(tmp_path / "case.flimrec")
    after.run(6)
    assert [(scan.points, len(scan.regions())) for scan in after.live.scans] == [(768, 1), (768, 1)]
    assert after.live.marks == [mark]
    assert after.live.tracker.locate(mark.anchor)[0] == pytest.approx((260, 170), abs=1)
    assert painted(after.live.layer(SIZE), "cancer").mean(axis=0) == pytest.approx((216, 200), abs=2)
    assert after.live.warning() == ""
    after.pending.append(dataclasses.replace(SCAN, number=3, resumes=2))
    after.measure((0.1, 0.2))
    after.run()
    assert (after.live.points, after.live.scans[-1].lost) == (769, False)


@pytest.mark.parametrize(("note", "words"), [(None, "holds no map"), (zlib.compress(b"\x80"), "damaged")])
def test_a_recording_with_no_usable_map_is_refused_and_changes_nothing(host, tmp_path, note, words):
    with host.record(tmp_path / "case.flimrec") as recorder:
        if note:
            recorder.add_note("map", note, 0)
    host.cart.recorder = None
    with pytest.raises(flimcart.RecordingError, match=words):
        host.live.restore(tmp_path / "case.flimrec")
    assert host.run()


@pytest.mark.parametrize("scan", [ENDED, dataclasses.replace(SCAN, number=2, resumes=1), None])
def test_with_no_recording_a_restarted_host_says_that_the_map_is_lost(scan):
    host = Host(scan=scan)
    host.report(interrupted_case=None if scan else "z")
    host.run()
    assert host.live.warning().kind == WarningKind.MAP_LOST
    assert "0 points" not in host.live.status_line()


def test_a_case_is_unrecorded_if_any_point_or_mark_missed_the_recording(tmp_path):
    host = scanned()
    with host.record(tmp_path / "case.flimrec"):
        host.measure((0.5, 0.5))
        host.run()
    host.cart.recorder = None
    assert not host.live.unrecorded
    host.live.mark("late", (300, 150))
    assert host.live.unrecorded
    host.pending.append(dataclasses.replace(SCAN, case="b"))
    host.run()
    assert not host.live.unrecorded


def test_a_host_that_joins_a_case_after_its_first_scan_says_that_it_cannot_answer_for_those_before():
    host = Host(speed_px=0, video_delay_ns=0, scan=dataclasses.replace(SCAN, number=3))
    host.run(2)
    assert host.live.warning().kind == WarningKind.MAP_LOST
    assert host.live.warning().startswith("EARLIER SCANS UNKNOWN")
