"""The operator's outline and scale on moving video, the finding as a scan runs, and their recording."""

import dataclasses
import itertools
import threading

import cv2
import numpy as np
import pytest

import flimcart
from flimcart import WarningKind
from flimcart.case import running_search
from flimcart.live.layers import STALE, STALE_NS
from flimcart.recording.reader import SAMPLE_PATH
from flimcart.recording.timeline import shown_in
from flimcart_findings import find
from support.host.scanned_cases import WHOLE, ScannedCase, circle, sweep
from support.host.scenes import FRAME_NS
from support.host.scripted_host import SCAN, SIZE, Host, partly
from support.live_cart import wait_for

ENDED = dataclasses.replace(SCAN, end="stopped")


def started(**options):
    host = Host(speed_px=0, video_delay_ns=0, overlay=flimcart.Overlay(), **options)
    host.run()
    return host


def zoomed(times):
    matrix = cv2.getRotationMatrix2D((319.5, 179.5), 0, times)
    return lambda frame: cv2.warpAffine(frame, matrix, SIZE)


def test_sizes_and_the_outline_stay_right_as_the_camera_zooms():
    host = started()
    live = host.live
    assert live.mm_per_px() is None
    live.measure_scale((200, 100), (280, 100), 8.0)
    live.outline_cavity(circle(300, 180, 100))
    host.scan_square(patch_px=110)
    host.pending.append(ENDED)
    host.run()
    (before,) = live.regions()
    for times in np.linspace(1, 1.5, 16):
        host.run(1, zoomed(times))
    (after,) = live.regions()
    assert after.diameter_mm == before.diameter_mm == pytest.approx(0.05 * before.diameter, rel=0.02)
    assert live.mm_per_px() == pytest.approx(0.1 / 1.5, rel=0.03)
    assert after.on_screen.diameter_px == pytest.approx(1.5 * before.on_screen.diameter_px, rel=0.03)
    assert after.on_screen.centre_px == pytest.approx((319.5 - 1.5 * 32, 179.5), abs=3)
    rim = live.tracker.view.pixels_of(live.case.cavity.outline, hidden=True)
    assert np.hypot(*(rim - (290, 180)).T) == pytest.approx(150, abs=4)
    live.set_scale(0.1 / 1.5)
    assert live.regions()[0].diameter_mm == pytest.approx(before.diameter_mm, rel=0.05)


def test_a_later_scans_region_has_plain_coordinates_and_names_its_piece():
    host = started()
    host.pending += [ENDED, dataclasses.replace(SCAN, number=2)]
    host.scan_square(patch_px=110)
    (region,) = host.live.regions()
    assert (region.piece, region.centre) == (11, pytest.approx((576, 360), abs=6))
    assert host.live.tracker.locate([region.centre])[0] == pytest.approx(region.on_screen.centre_px)


def test_the_beam_can_trace_the_rim():
    host = started()
    host.live.begin_tracing()
    for index, place in enumerate(circle(320, 180, 100, 60) / SIZE):
        host.measure(tuple(place))
        if index == 2:
            host.run()
            with pytest.raises(flimcart.FlimcartError, match="next to nothing"):
                host.live.end_tracing()
    host.run()
    assert host.live.tracing
    host.live.end_tracing()
    assert not host.live.tracing
    assert host.live.finding().coverage.area_px == pytest.approx(np.pi * 200**2, rel=0.03)
    host.live.outline_cavity(None)
    assert not host.live.finding().of_cavity


@pytest.mark.parametrize(
    ("deed", "arguments", "words"),
    [
        ("outline_cavity", ([(1, 1), (50, 50)],), "3 to 20,000 corners"),
        ("outline_cavity", ([(10, 10), (200, 200), (300, 300)],), "next to nothing"),
        ("outline_cavity", ([(10, 10), (200, np.nan), (300, 30)],), "outside the picture"),
        ("outline_cavity", ([1, 2, 3],), "x and y"),
        ("set_scale", (0,), "check its units"),
        ("set_scale", (np.nan,), "check its units"),
        ("set_scale", (50,), "18000 mm high"),
        ("set_scale", ([0.1, 0.1], [(5, 5)]), "one for each"),
        ("measure_scale", ((5, 5), (6, 5), 8), "too close"),
        ("measure_scale", ((5, 5), (60, 5), -8), "check its units"),
        ("end_tracing", (), "no rim has been traced"),
    ],
)
def test_a_deed_that_cannot_be_right_is_refused_and_changes_nothing(deed, arguments, words):
    live = started(scan=None).live
    with pytest.raises(flimcart.FlimcartError, match=words):
        getattr(live, deed)(*arguments)
    assert live.case.is_empty


def test_the_finding_keeps_up_with_a_scan_on_another_thread(monkeypatch):
    host = started()
    threads = set()
    judge = running_search.judge
    monkeypatch.setattr(running_search, "LAG_NS", 6 * FRAME_NS)

    def noting_its_thread(rows, terms):
        threads.add(threading.get_ident())
        return judge(rows, terms)

    monkeypatch.setattr(running_search, "judge", noting_its_thread)
    monkeypatch.setattr("flimcart.case.tissue_map.judge", None)  # no frame may search for itself
    host.live._search._patient = True
    assert host.live.snapshot.finding.line == "Scanning: too little so far to judge"
    host.scan_square(patch_px=110)
    host.run(20)
    assert host.live.snapshot.finding.line.startswith("Suspicious: 1 region of")
    host.pending.append(ENDED)
    host.run(1)
    assert host.live.snapshot.finding.running
    assert not host.live.finished
    host.run(1)
    assert host.live.finished
    assert not host.live.snapshot.finding.running
    assert threads
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("frames_after_its_end", [0, 1])
def test_a_scan_that_ends_with_the_video_is_judged_with_no_frame(frames_after_its_end):
    host = started()
    host.scan_square(patch_px=110)
    host.pending.append(ENDED)
    for _ in range(frames_after_its_end):
        host.run(1)
    host.live.take_events()
    assert host.live.finished
    assert (host.live.snapshot.finding.verdict, host.live.snapshot.finding.running) == ("suspicious", False)


def test_a_search_that_outlives_its_case_is_dropped():
    case = ScannedCase()
    case.follow_scan(SCAN, partly(flimcart.Status))
    case.current.tissue.add(sweep(WHOLE, patches=[(450, 360, 55)]))
    search = running_search.RunningSearch(patient=True)
    search.step(case, 0, is_complete=False)
    next_case = flimcart.Case()
    search.step(next_case, running_search.LAG_NS, is_complete=False)
    assert next_case.finding().line == "Not assessed: nothing has been scanned"


def test_a_quiet_scan_is_searched_seldom_and_a_run_of_high_scores_at_once():
    case = ScannedCase()
    case.follow_scan(SCAN, partly(flimcart.Status))
    tissue = case.current.tissue
    tissue.add(sweep(WHOLE))
    tissue.judged()
    search = running_search.RunningSearch(patient=True)
    frames = itertools.count(1)

    def findings_during(rows):
        """Each frame brings four of the rows."""
        findings = set()
        for start in range(0, len(rows), 4):
            tissue.add(rows[start : start + 4])
            search.step(case, next(frames) * FRAME_NS, is_complete=False)
            findings.add(tissue.known)
        return len(findings)

    assert findings_during(sweep((800, 200, 890, 520))) <= 4  # in 5 s
    assert not tissue.known.regions
    cancer = sweep((900, 300, 960, 364), patches=[(930, 330, 99)])
    findings_during(cancer)  # for 0.67 s
    assert tissue.known.regions


@pytest.mark.parametrize(("unplaced", "warned"), [(1, False), (30, True)])
def test_unplaced_cancer_calls_are_warned_of_only_if_they_could_be_a_region(unplaced, warned):
    host = started()
    host.scan_square()
    for _ in range(unplaced):
        host.measure(None, score=1.5)
    host.measure((0.56, 0.67))
    host.pending.append(ENDED)
    host.run()
    finding = host.live.finding()
    assert [each.kind for each in host.live.warnings()] == ([WarningKind.CANCER_UNPLACED] if warned else [])
    assert (finding.verdict == "nothing_found") != warned
    if warned:
        places = [*finding.doubtful, *(each for each in finding.unassessed if each.why == "unplaced")]
        assert any(np.hypot(*np.subtract(each.centre, (710, 482))) < 40 for each in places)


def test_sound_points_of_a_scan_that_gives_no_calls_are_no_cause_for_alarm():
    host = started(scan=dataclasses.replace(SCAN, context="surface", no_calls="the model is for cavities"))
    for _ in range(100):
        host.measure((0.5, 0.5), score=None)
    host.run(2)
    assert host.live.warnings() == []
    assert host.live.finding().line == "Not assessed: the model is for cavities"


@pytest.mark.parametrize(("points", "warned"), [(100, False), (230, True)])
def test_crossing_a_pool_of_blood_is_no_alarm_but_staying_in_one_is(points, warned):
    host = started()
    host.scan_square()
    for _ in range(points):
        host.measure((0.5, 0.5), score=None, status="blood")
    host.run(4)
    assert (host.live.warning().kind == WarningKind.MANY_UNCALLED) == warned


def test_points_that_never_came_count_against_the_scan():
    host = started()
    host.scan_square()
    host.pending.append(dataclasses.replace(ENDED, points=2000))
    host.run()
    assert (host.live.finding().cause, host.live.finding().unplaced_points) == ("unplaced", 1360)


def story(finding):
    return finding.line, [(each.name, each.state, each.region.diameter_mm) for each in finding.earlier]


@pytest.mark.parametrize("afresh", [False, True])
def test_the_whole_story_survives_a_restore_and_reaches_the_next_recording_once(tmp_path, afresh):
    before = started()
    with before.record(tmp_path / "first.flimrec"):
        before.live.set_scale(0.1)
        before.live.outline_cavity(circle(320, 180, 120))
        before.scan_square(patch_px=110, x=0.35)
        before.live.mark("左\u00a0侧", (300, 150))
        before.pending += [ENDED, dataclasses.replace(SCAN, number=2)]
        before.scan_square(x=0.6)
        before.pending.append(dataclasses.replace(ENDED, number=2))
        before.run()
    told = story(before.live.finding())
    assert told[0] == "Suspicious: region 1 of scan 1 is not rescanned"

    after = Host(speed_px=0, scan=None, video_delay_ns=0)
    after.live.restore(tmp_path / "first.flimrec")
    assert story(after.live.finding()) == told
    assert after.live.finding().coverage == before.live.finding().coverage
    with after.record(tmp_path / "second.flimrec"):
        after.run(6, after.filmed)
        after.live.mark("later", (200, 150))
    assert after.live.mm_per_px() == pytest.approx(0.1, rel=0.02)

    (replayed,) = flimcart.replay_case(tmp_path / "second.flimrec", afresh=afresh).cases
    assert story(replayed.finding()) == told
    assert [mark.text for mark in replayed.marks] == ["左\u00a0侧", "later"]


def test_a_later_rule_gives_the_recorded_finding_until_it_is_asked_to_judge_afresh(tmp_path, monkeypatch):
    host = started()
    path = tmp_path / "case.flimrec"
    with host.record(path):
        host.live.set_scale(0.1)
        host.live.outline_cavity(circle(320, 180, 120))
        host.scan_square(patch_px=110)
        host.pending.append(ENDED)
        host.run(4)
    shown = host.live.snapshot.finding

    def blind_rule(points, rule, **keys):
        return find(points, rule.with_thresholds(1000), **keys)

    monkeypatch.setattr("flimcart.case.judging.find", blind_rule)
    restored = Host(speed_px=0, scan=None)
    restored.live.restore(path)
    for finding in (restored.live.finding(), flimcart.replay_case(path).cases[0].finding()):
        assert (finding.line, finding.limit_mm, finding.coverage) == (
            shown.line,
            shown.limit_mm,
            shown.coverage,
        )
        assert np.array_equal(finding.regions[0].outline, shown.regions[0].outline)
        assert len(finding.unassessed) == len(shown.unassessed) > 0
    assert not flimcart.replay_case(path, afresh=True).cases[0].finding().regions


def test_a_replay_does_again_what_the_operator_did(tmp_path):
    host = Host(speed_px=2, scan=None, video_delay_ns=0)
    with host.record(tmp_path / "case.flimrec"):
        for index in range(8):
            host.run(1, host.filmed)
            if index == 2:
                host.live.outline_cavity(circle(320, 180, 120))
                host.live.measure_scale((200, 100), (280, 100), 8.0)
                host.live.mark("here", (300, 150))
    seen = []

    def look(live, *_):
        view = live.tracker.view
        if live.case.cavity:
            rim = view.pixels_of(live.case.cavity.path, hidden=True)
            seen.append([live.mm_per_px(), *rim.mean(axis=0), *view.pixels_of(live.marks[0].anchor)[0]])

    (case,) = flimcart.replay_case(tmp_path / "case.flimrec", look, afresh=True).cases
    assert len(case.marks) == 1
    assert seen[-1] == pytest.approx([0.1, 310, 180, 290, 150], rel=0.02)


@pytest.mark.parametrize(
    ("deed", "arguments", "least_zoom"),
    [("outline_cavity", [circle(320, 180, 120)], 0.7), ("mark", ["here", (320, 180)], 0.4)],
)
def test_a_scope_that_is_withdrawn_without_losing_track_stores_no_video(
    tmp_path, deed, arguments, least_zoom
):
    host = Host(speed_px=0, scan=None, video_delay_ns=0)
    with host.record(tmp_path / "case.flimrec"):
        host.run(1, zoomed(2))
        getattr(host.live, deed)(*arguments)
        zooms = dict(enumerate(np.geomspace(2, 1.6 * least_zoom, 30), host.index + 1))
        for times in zooms.values():
            host.run(1, lambda frame, times=times: host.filmed(zoomed(times)(frame)))
            wait_for(lambda: host.cart.recorder.has_room)
    assert not host.live.tracker.lost
    with flimcart.Recording(tmp_path / "case.flimrec") as recording:
        kept = [zooms[host_ns // FRAME_NS] for host_ns in recording.frames_host_ns]
    assert min(kept) == pytest.approx(2 * least_zoom, rel=0.1)


def test_the_warning_of_stopped_video_is_in_the_recordings_timeline(tmp_path, monkeypatch):
    host = started()
    monkeypatch.setattr("flimcart.live.keeper.now_ns", lambda: host.index * FRAME_NS)
    with host.record(tmp_path / "case.flimrec"):
        host.run(3)
        stale_ns = host.index * FRAME_NS + STALE_NS
        host.index += 30
        host.live.take_events()
    with flimcart.Recording(tmp_path / "case.flimrec") as recording:
        assert [ns for shown, ns in shown_in(recording) if ("stale", STALE) in shown.warnings] == [stale_ns]


def test_a_scale_alone_keeps_no_video_and_still_reaches_the_replay(tmp_path):
    host = Host(speed_px=0, scan=None, video_delay_ns=0)
    host.report(state="ready")
    with host.record(tmp_path / "case.flimrec"):
        host.run(1, host.filmed)
        host.live.set_scale(0.1)
        assert not host.live.unrecorded
        for _ in range(20):
            host.index += 5
            host.run(1, host.filmed)
        host.live.mark("here", (300, 150))
        host.run(3, host.filmed)
    scales = []
    flimcart.replay_case(
        tmp_path / "case.flimrec", lambda live, *_: scales.append(live.mm_per_px()), afresh=True
    )
    assert len(scales) < 12
    assert scales[-1] == pytest.approx(0.1, rel=0.02)


def test_a_recording_that_breaks_off_in_a_scan_says_so_and_counts_every_point(tmp_path):
    content = SAMPLE_PATH.read_bytes()
    path = tmp_path / "cut.flimrec"
    path.write_bytes(content[: len(content) * 2 // 5])
    recorded = flimcart.replay_case(path)
    (scan,) = recorded.cases[0].scans
    assert (scan.end, scan.tissue.terms.cut_short) == ("cut_short", True)
    assert scan.finding().regions or scan.finding().cause == "cut_short"
    assert scan.points == len(recorded.anchors) == len(scan.tissue.rows)
    assert scan.unplaced == np.isnan(recorded.anchors[:, 0]).sum() < scan.points
