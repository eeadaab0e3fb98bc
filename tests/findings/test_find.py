"""Findings on the second simulator, with a model that was trained on twelve of its patients."""

import json
from dataclasses import replace

import numpy as np
import pytest

from flimcart.case.case_finding import CaseFinding
from flimcart_findings import Cause, Points, Rule, Verdict, find
from flimcart_findings.points import scan_order_px
from flimcart_models.patients import features_of
from flimcart_models.training.deployed import finding_of, rule_of
from support.lab.second_clinic import CANCER, MIDDLE_PX, hand_path, model, points_of, scan

NEW = range(100, 112)
CLEAR = 101  # a patient in whom nothing is found


def found(points, **keys):
    return find(points, rule_of(model()), **keys)


def within(measured, radius_px, at=MIDDLE_PX):
    return np.hypot(*(measured.places_px - at).T) < radius_px


def unplaced(measured, rows):
    xy = measured.places_px.copy()
    xy[rows] = np.nan
    return points_of(measured, xy_px=xy)


@pytest.mark.parametrize(("width_px", "distance"), [(75, 1), (75, 2), (200, 1)])
def test_a_patch_is_outlined_at_about_its_size(width_px, distance):
    sizes = []
    for seed in NEW:
        measured = scan(seed, width_px)
        regions = found(points_of(measured, xy_px=measured.places_px / distance)).regions
        sizes += [each.diameter * distance for each in regions if each.contains(MIDDLE_PX / distance)[0]]
    assert len(sizes) >= 0.75 * len(NEW)
    assert np.median(sizes) == pytest.approx(width_px, abs=15 * distance)


def test_clear_cavities_get_no_region_and_a_limit_that_holds():
    findings = {seed: finding_of(model(), scan(seed)) for seed in NEW}
    assert sum(each.verdict == Verdict.SUSPICIOUS for each in findings.values()) <= 1
    limits = {seed: each.limit_px for seed, each in findings.items() if each.verdict == "nothing_found"}
    assert len(limits) >= 8
    assert np.median(list(limits.values())) <= 120
    verdicts = [finding_of(model(), scan(seed, 1.1 * limit)).verdict for seed, limit in limits.items()]
    assert verdicts.count(Verdict.NOTHING_FOUND) <= 1


def test_a_sparser_scan_has_a_wider_limit():
    sparse = finding_of(model(), scan(CLEAR, xy=hand_path(CLEAR, 500)))
    assert sparse.limit_px > 1.2 * finding_of(model(), scan(CLEAR)).limit_px


def test_the_limit_holds_on_a_scan_whose_points_lie_far_apart():
    passed = 0
    for seed in NEW:
        xy = hand_path(seed, 600)
        limit_px = finding_of(model(), scan(seed, xy=xy)).limit_px
        assert limit_px > 3 * np.median(np.hypot(*np.diff(xy, axis=0).T))  # two points in it could be wild
        passed += finding_of(model(), scan(seed, 1.1 * limit_px, xy=xy)).verdict == Verdict.NOTHING_FOUND
    assert passed <= 1


@pytest.mark.parametrize("width_px", [50, 110, 200])
@pytest.mark.parametrize("score", [1.5, 2.5])
def test_a_disc_is_measured_within_a_cell_or_3_percent_however_high_it_scores(width_px, score):
    xy = np.mgrid[200:600:6.0, 200:600:6.0].reshape(2, -1).T
    scores = np.where(np.hypot(*(xy - MIDDLE_PX).T) < width_px / 2, score, -1.0)
    (region,) = find(Points(xy, scores, np.zeros((len(xy), 0))), Rule.of_model(None)).regions
    assert region.diameter == pytest.approx(width_px, abs=4, rel=0.03)


@pytest.mark.parametrize(("points", "verdict"), [(6, Verdict.DOUBTFUL), (20, Verdict.SUSPICIOUS)])
def test_a_few_points_by_themselves_are_only_doubtful(points, verdict):
    measured = points_of(scan(CLEAR))
    visit = np.linspace((700, 400), (712, 400), points)
    xy = np.vstack([measured.xy_px, visit])
    cancer = scan(CLEAR, 60, at=(706, 400), xy=xy, contrast=2 * CANCER)
    assert found(points_of(cancer)).verdict == verdict


def test_with_no_places_a_run_of_points_is_a_region():
    scores = np.random.default_rng(0).normal(-0.45, 0.5, 4375)
    points = Points(scan_order_px(len(scores)), scores, np.zeros((len(scores), 0)))
    rule = Rule.of_model(None)
    clear = find(points, rule)
    assert clear.regions + clear.doubtful == ()
    run = np.arange(1000, 1030)
    patched = replace(points, scores=scores + 2 * np.isin(np.arange(len(scores)), run))
    (region,) = find(patched, rule).regions
    assert region.contains(points.xy_px[run[1:-1]]).all()
    assert region.points < 1.3 * len(run)


def test_a_scan_that_is_all_cancer_is_suspicious_and_open():
    findings = [finding_of(model(), scan(seed, 5000)) for seed in NEW]
    assert sum(each.verdict == Verdict.SUSPICIOUS and each.regions[0].is_open for each in findings) >= 11


def shifted_all_over(share):
    """The clear patient, moved by this share of cancer's contrast, with no more texture."""
    measured = scan(CLEAR)
    lifetimes_ns = measured.lifetimes_ns + share * CANCER[:3]
    light = measured.light * np.exp(share * np.insert(CANCER[3:], 1, 0))
    return points_of(replace(measured, features_ns=features_of(lifetimes_ns), light=light))


def test_a_faint_cancer_all_over_does_not_pass_though_the_models_own_cancers_were_strong():
    rule = rule_of(model())
    of_strong_cancers = replace(rule, contrast=2 * rule.contrast)
    assert find(shifted_all_over(0.4), of_strong_cancers).verdict == Verdict.DOUBTFUL


def test_an_ambiguous_level_is_doubtful_all_over_until_tissue_outside_the_cavity_is_scanned():
    points = shifted_all_over(0.2)
    finding = found(points)
    (place,) = finding.doubtful
    assert (finding.verdict, finding.regions) == (Verdict.DOUBTFUL, ())
    assert place.contains(points.xy_px).mean() > 0.99
    assert "healthy tissue" in finding.reason
    assert "healthy tissue" in CaseFinding.of(finding, scan=1).line

    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    for half_sides_px, verdict in [
        ((215, 145), Verdict.DOUBTFUL),  # the hand only strayed over the outline
        ((600, 500), Verdict.DOUBTFUL),  # as the rescan of a cut, which would otherwise settle its region
        ((150, 120), Verdict.NOTHING_FOUND),
    ]:
        assert found(points, cavity={0: MIDDLE_PX + corners * half_sides_px}).verdict == verdict


def test_with_a_scale_the_distance_does_not_matter():
    measured = scan(CLEAR, 80)
    near, far = (
        found(points_of(measured, xy_px=measured.places_px * zoom), mm_per_px=0.0625 / zoom)
        for zoom in (4, 0.125)
    )
    assert near.regions[0].diameter * near.mm_per_px == pytest.approx(far.regions[0].diameter * far.mm_per_px)
    assert near.limit_mm == pytest.approx(far.limit_mm)
    assert " mm across" in near.reason


def test_more_points_settle_a_doubtful_place():
    faint = {"width_px": 50, "contrast": 0.8 * CANCER}
    first = points_of(scan(CLEAR, **faint))
    strength = max(each.strength for each in find(first, rule_of(model()).with_thresholds(3.5)).regions)
    rule = rule_of(model()).with_thresholds(strength + 3, strength - 0.2)
    assert find(first, rule).verdict == Verdict.DOUBTFUL
    again = MIDDLE_PX + np.random.default_rng(0).uniform(-45, 45, (500, 2))
    settled = find(points_of(scan(CLEAR, xy=np.vstack([hand_path(CLEAR), again]), **faint)), rule)
    assert not any(each.contains(MIDDLE_PX)[0] for each in settled.doubtful)


def test_neither_a_resting_probe_nor_wild_points_make_a_region():
    xy = hand_path(CLEAR)
    measured = scan(CLEAR, xy=np.vstack([xy, np.tile(xy[-1], (2000, 1))]))
    lifetimes_ns = measured.features_ns[:, -3:].copy()
    lifetimes_ns[::40] = 0.4
    assert not found(points_of(measured, lifetimes_ns=lifetimes_ns)).regions


def test_blood_and_holes_are_unassessed_and_a_region_is_open_towards_them():
    measured = scan(CLEAR, 120)
    pool_px = np.add(MIDDLE_PX, (80, 0))
    hole_px = np.add(MIDDLE_PX, (-140, 60))
    blood = within(measured, 45, pool_px)
    points = points_of(measured)
    kept = ~within(measured, 35, hole_px)
    scores = np.where(blood, np.nan, points.scores)
    finding = found(Points(points.xy_px[kept], scores[kept], points.lifetimes_ns[kept], blood=blood[kept]))
    for place, why in ((pool_px, "blood"), (hole_px, "not_scanned")):
        assert [each.why for each in finding.unassessed if each.contains(place)[0]] == [why]
        assert not finding.assesses(place)[0]
    region = finding.regions[0]
    towards_pool = np.hypot(*(region.outline - pool_px).T) < 35
    assert region.open_edges[towards_pool].mean() > 0.8 > 0.5 > region.open_edges[~towards_pool].mean()
    assert finding.coverage.no_call == pytest.approx(np.pi * 45**2 / finding.coverage.area_px, rel=0.35)


def test_a_strip_of_blood_does_not_cut_a_region_in_two():
    points = points_of(scan(CLEAR, 200))
    blood = np.abs(points.xy_px[:, 0] - MIDDLE_PX[0]) < 20
    (region,) = found(replace(points, scores=np.where(blood, np.nan, points.scores), blood=blood)).regions
    assert region.contains(np.add(MIDDLE_PX, [(-60, 0), (0, 0), (60, 0)])).all()


def test_coverage_is_of_the_cavity_where_it_is_outlined():
    points = points_of(scan(CLEAR))
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    finding = found(points, cavity={0: MIDDLE_PX + corners * (300, 220)})
    assert finding.coverage.area_px == pytest.approx(600 * 440, rel=0.02)
    assert finding.coverage.called == pytest.approx(0.42, abs=0.06)
    assert "of the cavity" in finding.reason
    assert finding.assesses(points.xy_px).mean() > 0.95  # the ring round the scan does not take it in
    assert not finding.assesses(finding.largest_unassessed.centre)[0]
    assert found(points, cavity={0: MIDDLE_PX + corners * 400}).cause == Cause.PART_OF_CAVITY


def test_unplaced_cancer_is_not_passed_over_and_unplaced_healthy_tissue_raises_no_alarm():
    measured = scan(CLEAR, 90)
    finding = found(unplaced(measured, within(measured, 50)))
    assert finding.unplaced_suspect
    assert finding.verdict == Verdict.DOUBTFUL
    assert [each.why for each in finding.unassessed if each.contains(MIDDLE_PX)[0]] == ["unplaced"]
    assert not found(unplaced(scan(CLEAR), within(measured, 50))).unplaced_suspect


def test_a_small_cancer_with_no_places_is_doubtful_where_it_lies():
    for seed in NEW:
        measured = scan(seed, 60)
        finding = found(unplaced(measured, within(measured, 45)))
        assert finding.unplaced_suspect
        assert any(
            place.contains(measured.places_px[within(measured, 50)]).any() for place in finding.doubtful
        )


def test_a_large_cancer_with_no_places_is_never_nothing_found():
    for seed in NEW:
        measured = scan(seed, 200)
        assert found(unplaced(measured, within(measured, 103))).unplaced_suspect


@pytest.mark.parametrize("width_px", [0, 100])
def test_repeated_rows_add_no_evidence(width_px):
    points = points_of(scan(CLEAR, width_px))
    columns = (points.xy_px, points.scores, points.lifetimes_ns, points.intensities)
    once = found(Points(*columns))
    thrice = found(Points(*(column.repeat(3, axis=0) for column in columns)))
    assert thrice.reason == once.reason
    assert thrice.limit_px == pytest.approx(once.limit_px)


def test_false_places_in_a_corner_are_unplaced():
    measured = scan(CLEAR, 90)
    xy = measured.places_px.copy()
    rows = np.flatnonzero(measured.labels)[::3]
    xy[rows] = (5, 715)
    finding = found(points_of(measured, xy_px=xy))
    assert (len(finding.regions), len(finding.assessed), finding.unplaced_points) == (1, 1, len(rows))


def test_each_piece_is_a_plane_of_its_own_and_wild_places_cost_nothing():
    both = [points_of(scan(CLEAR, width_px)) for width_px in (0, 90, 90, 0)]
    xy = np.vstack([both[0].xy_px, both[1].xy_px, both[2].xy_px + 2**24, both[3].xy_px * 1e30])
    scores, lifetimes_ns = (
        np.concatenate([getattr(each, name) for each in both]) for name in ("scores", "lifetimes_ns")
    )
    finding = found(Points(xy, scores, lifetimes_ns, pieces=np.repeat([1, 2, 2, 2], len(both[0]))))
    assert [each.piece for each in finding.regions] == [2, 2]
    assert finding.unplaced_points == len(both[3])


@pytest.mark.parametrize(
    ("lifetimes", "cause"),
    [
        (lambda ns: ns[:, [1, 0, 2]], "channels 1 and 2 seem swapped"),
        (lambda ns: ns[:, ::-1], "channels 1 and 3 seem swapped"),
        (lambda ns: ns / 2, "are 0.5"),
        (lambda ns: ns * 2, "are 2"),
        (lambda ns: ns + np.array([1.2, -0.7, -0.9]), "another anatomical site"),
    ],
)
def test_a_scan_unlike_the_training_patients_is_not_assessed_and_shows_no_region(lifetimes, cause):
    measured = scan(CLEAR, 90)
    finding = finding_of(
        model(), replace(measured, features_ns=features_of(lifetimes(measured.features_ns[:, -3:])))
    )
    assert (finding.verdict, finding.cause, finding.regions) == ("not_assessed", Cause.UNLIKE_TRAINING, ())
    assert cause in finding.reason


def test_a_scan_that_cannot_be_judged_says_why_unless_it_shows_a_region():
    measured = scan(CLEAR)
    points = points_of(measured)
    count = len(points)
    none = np.full(count, np.nan)
    findings = {
        Cause.NO_CALLS: found(replace(points, scores=none)),
        Cause.BLOOD: found(replace(points, scores=none, blood=np.ones(count, bool))),
        Cause.UNPLACED: found(unplaced(measured, np.arange(count) % 3 > 0)),
        Cause.CUT_SHORT: found(points, cut_short=True),
        Cause.TOO_SMALL: found(replace(points, xy_px=points.xy_px / 16)),
        Cause.TOO_SPARSE: found(points_of(scan(CLEAR, xy=hand_path(CLEAR, 70)))),
        Cause.TOO_NOISY: find(points, rule_of(model()).with_thresholds(40)),
    }
    assert [each.cause for each in findings.values()] == list(findings)
    assert {(each.verdict, each.limit_px) for each in findings.values()} == {("not_assessed", None)}
    assert found(points_of(scan(CLEAR, 90)), cut_short=True).verdict == Verdict.SUSPICIOUS


@pytest.mark.parametrize("count", [0, 1, 2, 6, 30])
def test_the_first_points_of_a_scan_are_too_few_to_judge(count):
    points = points_of(scan(CLEAR))
    first = Points(points.xy_px[:count], points.scores[:count], points.lifetimes_ns[:count])
    assert found(first).verdict == Verdict.NOT_ASSESSED


def test_a_model_with_no_rule_is_judged_by_its_scores():
    measured = scan(CLEAR, 70)
    scores = np.random.default_rng(0).normal(-0.4, 0.5, len(measured.labels))
    rule = Rule.of_model(None, 0.56)
    clear, patched = (
        find(points_of(measured, scores=scores + shift * measured.labels), rule) for shift in (0, 2)
    )
    assert (clear.verdict, patched.verdict) == ("nothing_found", "suspicious")
    assert "assuming that cancer scores 1.5" in clear.reason


@pytest.mark.parametrize(
    "change",
    [{"revision": 99}, {"kinds": [[1]]}, {"suspicious": "high"}, {"features": [[-1], 0]}, {"more": 1}],
)
def test_a_rule_that_cannot_be_read_gives_way_to_the_scores(change):
    assert Rule.of_model(model().finding_rule).is_trained
    assert not Rule.of_model(json.dumps(json.loads(model().finding_rule) | change)).is_trained
    assert not Rule.of_model("[" * 5000).is_trained


def test_a_region_counts_its_own_points_and_most_are_called_cancer():
    points = points_of(scan(CLEAR, 120))
    region = found(points).regions[0]
    scores = points.scores[region.contains(points.xy_px) & np.isfinite(points.scores)]
    assert region.points == pytest.approx(len(scores), rel=0.1)
    assert region.cancer_points == pytest.approx((scores > 0).sum(), rel=0.1)
    assert region.cancer_points > 0.75 * region.points
