"""The case's answer: its words, the cavity that it is of, and whether a cut removed a region."""

import re
from dataclasses import replace

import numpy as np
import pytest

import flimcart
from flimcart import RegionState
from flimcart.case.earlier import JudgedScan
from flimcart.case.ground.cavity import Cavity
from flimcart.case.ground.scale import Scale
from flimcart.case.ground.shapes import area_of
from flimcart.case.numbering import Numbering
from flimcart.tracking.anchors import Anchors
from flimcart_findings import Unassessed
from support.host.scanned_cases import PATCH, WHOLE, ScannedCase, circle, sweep
from support.host.scripted_host import SCAN, partly

ROUND_THE_CUT = (360, 270, 540, 450)
ELSEWHERE = (600, 250, 800, 450)
RESIDUE = (475, 360, 34)


@pytest.fixture
def case():
    case = ScannedCase()
    assert case.scan(patches=[PATCH]).verdict == "suspicious"
    return case


def states(finding):
    return [(each.scan, each.state) for each in finding.earlier]


def test_before_any_scan_nothing_is_assessed():
    finding = flimcart.Case().finding()
    assert (finding.verdict, finding.line) == ("not_assessed", "Not assessed: nothing has been scanned")


def test_the_line_gives_the_limit_and_what_it_is_of():
    case = ScannedCase()
    assert re.fullmatch(
        r"Nothing found over \d+ px \(no scale\), in \d+% of the area scanned", case.scan().line
    )
    case.scale(0.05)
    case.outline([(300, 200), (900, 200), (900, 520), (300, 520)])
    finding = case.finding()
    limit_mm, share = re.fullmatch(
        r"Nothing found over (.+) mm, in (\d+)% of the cavity", finding.line
    ).groups()
    assert finding.limit_mm <= float(limit_mm) < finding.limit_mm + 1
    assert int(share) == pytest.approx(100 * 5 / 6, abs=2)
    assert finding.largest_unassessed.contains([(850, 360)]).all()


def test_a_thumbnail_of_a_scan_does_not_speak_for_the_cavity():
    case = ScannedCase()
    case.outline(circle(550, 360, 260))
    finding = case.scan(ROUND_THE_CUT)
    assert (finding.verdict, finding.coverage.called) == ("not_assessed", pytest.approx(0.15, abs=0.02))


def test_a_scan_of_another_site_is_not_of_the_cavity():
    case = ScannedCase()
    case.outline(circle(550, 360, 260))
    assert "of the area scanned" in case.scan(site=1).line


@pytest.mark.parametrize("seen_before", [0, 1])
def test_a_host_that_missed_a_scan_never_says_that_nothing_was_found(seen_before):
    case = ScannedCase()
    for _ in range(seen_before):
        case.scan()
    case.missed = 1
    finding = case.scan()
    assert (finding.verdict, finding.cause) == ("not_assessed", "part_of_case")
    assert finding.scan_verdict == "nothing_found"
    assert re.match(r"Not assessed: this host missed .+; in scan \d, nothing found over", finding.line)
    assert case.scan(context="specimen").in_patient.verdict == "not_assessed"
    assert "Patient - Not assessed" in case.finding().line
    assert case.scan(patches=[PATCH]).verdict == "suspicious"
    then = [case.snapshot(scan).finding.verdict for scan in case.scans[: seen_before + 1]]
    assert then == (["nothing_found", "not_assessed"] if seen_before else ["not_assessed"])


@pytest.mark.parametrize(("context", "verdict"), [("cavity", "not_assessed"), ("standard", "nothing_found")])
def test_a_scan_that_was_over_when_the_host_came_is_unknown_unless_it_was_of_a_dye(context, verdict):
    case = ScannedCase()
    case.follow_scan(replace(SCAN, context=context, end="stopped", points=900), partly(flimcart.Status))
    assert case.scan().verdict == verdict


def test_a_host_that_missed_the_start_of_the_only_scan_does_not_say_that_nothing_was_found():
    case = ScannedCase()
    case.follow_scan(SCAN, partly(flimcart.Status))
    case.count(partly(flimcart.Point, scan=1, index=500))
    case.current.tissue.add(sweep(WHOLE))
    case.follow_scan(replace(SCAN, end="stopped"), partly(flimcart.Status))
    case.restate()
    assert (case.finding().verdict, case.finding().scan_verdict) == ("not_assessed", "nothing_found")


@pytest.mark.parametrize(("number", "cause"), [(2, None), (3, "part_of_case")])
def test_a_scan_that_was_resumed_unseen_leaves_the_case_in_part_unknown(number, cause):
    case = ScannedCase()
    case.scan()
    case.follow_scan(replace(SCAN, number=number, resumes=1, end="stopped"), partly(flimcart.Status))
    case.restate()
    assert case.finding().cause == cause


def test_a_scan_that_is_cut_short_is_not_assessed_unless_it_shows_a_region():
    assert ScannedCase().scan(end="fault").cause == "cut_short"
    assert ScannedCase().scan(patches=[PATCH], end="fault").verdict == "suspicious"
    assert ScannedCase().scan(end="time_limit").verdict == "nothing_found"


def test_sizes_are_in_millimetres_once_there_is_a_scale_for_earlier_scans_too(case):
    assert case.finding().regions[0].diameter_mm is None
    case.scan(ELSEWHERE)
    case.scale(0.05)
    region = case.finding().earlier[0].region
    assert region.diameter_mm == pytest.approx(0.05 * region.diameter)


def test_a_scale_takes_each_place_from_the_samples_near_it():
    scale = Scale(np.array([(0.0, 0), (400, 0)]), np.array([0.04, 0.08]), "stereo")
    assert scale.at([(20, 10), (200, 0), (390, -30)]) == pytest.approx([0.04, 0.057, 0.08], rel=0.02)


@pytest.mark.parametrize(
    "rescan",
    [
        {"box": ELSEWHERE},
        {"end": "fault"},
        {"blood": [PATCH]},
        {"box": (300, 200, 450, 520)},
    ],
    ids=["elsewhere", "cut short", "under blood", "half of it"],
)
def test_a_rescan_that_did_not_assess_a_region_leaves_the_case_suspicious(case, rescan):
    finding = case.scan(**rescan)
    assert (finding.verdict, finding.regions) == ("suspicious", ())
    assert finding.scan_verdict == case.current.finding().verdict != "suspicious"
    assert states(finding) == [(1, RegionState.NOT_RESCANNED)]
    assert re.fullmatch(r"Suspicious: region 1 of scan 1 is (not|only \d0%) rescanned", finding.line)


def test_two_rescans_settle_a_region_between_them(case):
    case.scan((300, 200, 470, 520))
    finding = case.scan((430, 200, 800, 520))
    assert (finding.verdict, states(finding)) == ("nothing_found", [(1, RegionState.NOTHING_FOUND)])


def test_a_cut_that_leaves_some_behind_and_then_one_that_does_not(case):
    finding = case.scan(ROUND_THE_CUT, [RESIDUE])
    assert states(finding) == [(1, RegionState.STILL_SUSPICIOUS)]
    assert finding.line.startswith("Suspicious: 1 region of") and "scan 1" not in finding.line
    assert case.scan(ELSEWHERE).line == "Suspicious: region 1 of scan 2 is not rescanned"
    finding = case.scan(ROUND_THE_CUT)
    assert states(finding) == [(1, RegionState.NOTHING_FOUND), (2, RegionState.NOTHING_FOUND)]
    assert (finding.verdict, finding.earlier[0].by_scan) == ("nothing_found", 4)
    assert states(case.snapshot(up_to=case.scans[1]).finding) == [(1, RegionState.STILL_SUSPICIOUS)]


def test_a_settled_region_opens_again_if_a_later_scan_finds_it(case):
    assert case.scan().verdict == "nothing_found"
    assert states(case.scan(WHOLE, [PATCH])) == [(1, RegionState.STILL_SUSPICIOUS)]


def test_a_rescan_of_the_cut_alone_settles_its_region_and_says_how_little_it_saw():
    case = ScannedCase()
    case.outline(circle(550, 360, 260))
    case.scan(patches=[PATCH])
    finding = case.scan(ROUND_THE_CUT)
    assert states(finding) == [(1, RegionState.NOTHING_FOUND)]
    assert re.fullmatch(
        r"Region 1 of scan 1: rescanned, nothing found over \d+ px \(no scale\); "
        r"this scan took in only \d+% of the cavity",
        finding.line,
    )


def test_a_snapshot_stays_as_it_was(case):
    snapshot = case.snapshot()
    points = snapshot.rows.copy()
    line = snapshot.finding.line
    case.current.tissue.add(np.tile(points, 3))
    case.scale(0.05)
    case.scan(ELSEWHERE)
    assert (snapshot.rows.tobytes(), snapshot.finding.line, snapshot.scales) == (points.tobytes(), line, {})
    with pytest.raises(ValueError, match="read-only"):
        snapshot.rows["score"] = 0


def test_a_rim_that_overshoots_and_is_gone_round_twice_encloses_the_cavity_once():
    path = np.vstack([circle(500, 400, 200), circle(500, 400, 195), circle(500, 400, 190)[:9]])
    assert area_of(Cavity.inside(Anchors(path, 1)).outline) == pytest.approx(np.pi * 200**2, rel=0.03)


@pytest.mark.parametrize(("missed_px", "settled"), [(6, True), (20, False)])
def test_a_speck_of_a_residue_that_was_not_rescanned_keeps_no_region_open(case, missed_px, settled):
    case.scan(ROUND_THE_CUT, patches=[RESIDUE])
    case.scan()
    judged = case.current.tissue.known
    hole = Unassessed(
        outline=circle(460, 360, missed_px),
        centre=(460, 360),
        diameter=2 * missed_px,
        piece=judged.finding.assessed[0].piece,
        why="not_scanned",
    )
    with_hole = replace(judged, finding=replace(judged.finding, unassessed=(hole,)))
    earlier = case.ledger().regions_at(JudgedScan(3, with_hole))
    assert [not each.is_open for each in earlier] == [settled, settled]


def test_a_rescan_that_could_have_missed_a_small_region_does_not_settle_it():
    case = ScannedCase()
    (region,) = case.scan(patches=[(450, 360, 25)]).regions
    thin = case.scan(spacing=(14, 14))
    assert thin.scan_verdict == "nothing_found"
    assert thin.limit_px > region.diameter
    assert thin.line == "Suspicious: region 1 of scan 1 is rescanned too thinly for its size"
    assert case.scan().verdict == "nothing_found"  # as closely as it was found


def test_the_same_thin_rescan_settles_a_region_wider_than_its_limit():
    case = ScannedCase()
    case.scan(patches=[(550, 360, 110)])
    assert case.scan(spacing=(14, 14)).verdict == "nothing_found"


def test_gaps_in_the_regions_numbers_close_when_the_scan_is_over_and_never_after():
    foci = [(400, 360, 60), (550, 360, 50), (700, 360, 40)]
    first, second, third = ScannedCase().scan(patches=foci).regions
    numbering = Numbering()

    def numbers(*regions, is_over=False):
        return [region.number for region in numbering.apply(regions, is_over=is_over)]

    assert numbers(first, second, third) == [1, 2, 3]
    assert numbers(second, third) == [2, 3]
    assert numbers(second, third, is_over=True) == [1, 2]
    assert numbers(first, third, is_over=True) == [3, 2]  # it was resumed
