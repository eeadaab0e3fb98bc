"""The case's answer is about what is left in the patient, when the surface and specimens are scanned too."""

import dataclasses

import pytest

from flimcart_tools.theatre.viewer.dialogues import CuttingOut
from flimcart_tools.window import ENTER
from support.host.scanned_cases import PATCH, ScannedCase
from support.host.scripted_host import SCAN, Host

SECOND_FOCUS = (700, 360, 50)
SPECIMEN = {"context": "specimen", "site": 1}


def test_a_specimens_region_counts_until_it_is_noted_as_cut_out_and_the_cavity_is_assessed():
    case = ScannedCase()
    assert case.scan(patches=[PATCH], **SPECIMEN).line.startswith("Specimen - Suspicious: 1 region")
    assert case.scan(context="specimen", site=2).verdict == "suspicious"
    case.declare_cut_out(1, 1)
    finding = case.scan(end="fault")
    assert finding.verdict == "suspicious"
    assert finding.reason == "Region 1 of scan 1 is cut out, and the cavity is not assessed."
    finding = case.scan()
    assert (finding.verdict, finding.earlier[0].state) == ("nothing_found", "cut_out")
    assert finding.line.endswith("of the area scanned; the specimen was suspicious")


@pytest.mark.parametrize("specimen_first", [True, False])
def test_a_cavity_with_nothing_found_does_not_by_itself_answer_for_a_suspicious_specimen(specimen_first):
    case = ScannedCase()
    scans = [{"patches": [PATCH], **SPECIMEN}, {}]
    for keys in scans if specimen_first else reversed(scans):
        finding = case.scan(**keys)
    assert (finding.verdict, finding.in_patient.verdict) == ("suspicious", "nothing_found")
    assert "on the specimen" in finding.reason.lower()
    assert [verdict for verdict, _ in finding.answers_at(1)] == ["suspicious", "nothing_found"]
    (awaiting,) = case.awaiting_word()
    case.declare_cut_out(*awaiting)
    assert (case.finding().verdict, case.awaiting_word()) == ("nothing_found", [])


@pytest.mark.parametrize(
    ("cavity", "verdict"),
    [({}, "nothing_found"), ({"end": "fault"}, "not_assessed"), ({"patches": [PATCH]}, "suspicious")],
)
def test_a_suspicious_specimen_scanned_after_its_cavity_leaves_the_patients_answer(cavity, verdict):
    case = ScannedCase()
    before = case.scan(**cavity)
    finding = case.scan(patches=[PATCH], **SPECIMEN)
    assert finding.verdict == "suspicious"
    assert (finding.in_patient.verdict, finding.in_patient.reason) == (verdict, before.reason)
    assert finding.line.startswith("Specimen - Suspicious")
    assert finding.line.endswith(f"Patient - {before.line}")
    assert [each for each, _ in finding.answers_at(1)] == ["suspicious", verdict]


def answer_of(finding):
    return (
        finding.verdict,
        finding.reason,
        finding.cause,
        finding.limit_px,
        finding.limit_mm,
        finding.coverage,
    )


@pytest.mark.parametrize("cavity", [{}, {"end": "fault"}, {"patches": [PATCH]}])
@pytest.mark.parametrize(
    ("specimen", "words"),
    [({"spacing": (12, 12)}, "Nothing found"), ({"box": (300, 200, 330, 230)}, "Not assessed")],
)
def test_a_specimen_with_no_region_leaves_the_whole_of_the_patients_answer(cavity, specimen, words):
    case = ScannedCase()
    case.scale(0.05)
    before = case.scan(**cavity)
    finding = case.scan(**specimen, **SPECIMEN)
    assert answer_of(finding) == answer_of(before) != answer_of(finding.of_scan)
    assert finding.line.startswith(f"Specimen - {words}")
    assert finding.line.endswith(f"Patient - {before.line}")
    assert [verdict for verdict, _ in finding.answers_at(1)] == [finding.scan_verdict, before.verdict]


@pytest.mark.parametrize("context", ["specimen", "standard"])
def test_a_later_scan_outside_the_patient_does_not_hide_a_suspicious_specimen(context):
    case = ScannedCase()
    before = case.scan()
    case.scan(patches=[PATCH], **SPECIMEN)
    finding = case.scan(context=context, site=2)
    assert finding.verdict == "suspicious"
    assert finding.line.startswith("Specimen - Suspicious: region 1 of scan 2 is on the specimen")
    assert finding.line.endswith(f"Patient - {before.line}")


def test_a_region_on_a_site_that_is_lost_needs_the_operators_word_and_a_scan_of_the_cavity():
    case = ScannedCase()
    case.scan(patches=[PATCH])
    case.scan(site=1, end="fault")
    assert case.awaiting_word() == []
    assert case.scan(site=1).line == (
        "Suspicious: region 1 of scan 1 is on tissue that is no longer recognised, and not noted as cut out"
    )
    assert case.awaiting_word() == [(1, 1)]
    case.declare_cut_out(1, 1)
    assert case.finding().verdict == "nothing_found"
    assert case.finding().line.endswith("; 1 earlier region cut out")
    # Once its tissue is recognised again, only a rescan will do.
    assert case.scan((600, 250, 800, 450)).line == "Suspicious: region 1 of scan 1 is not rescanned"


def test_a_specimen_that_is_taken_for_the_patients_tissue_settles_nothing_there():
    case = ScannedCase()
    case.scan(patches=[PATCH], context="surface")
    finding = case.scan(context="specimen")
    assert (finding.verdict, finding.earlier[0].state) == ("suspicious", "not_rescanned")


def test_a_surface_region_needs_the_operators_word_and_then_the_cavitys_scan():
    case = ScannedCase()
    case.scan()
    case.scan(patches=[PATCH, SECOND_FOCUS], context="surface")
    case.declare_cut_out(2, 1)
    assert case.scan(**SPECIMEN).verdict == "suspicious"
    assert [each.is_open for each in case.finding().earlier] == [True, True]
    assert (
        case.scan(site=2).line == "Suspicious: region 2 of scan 2 is not rescanned, and not noted as cut out"
    )
    case.declare_cut_out(2, 2)
    assert case.finding().verdict == "nothing_found"
    assert case.finding().line.endswith("; 2 earlier regions cut out")


def test_the_viewer_asks_about_the_surfaces_regions_and_the_answer_is_recorded(tmp_path):
    surface = dataclasses.replace(SCAN, context="surface")
    cavity = dataclasses.replace(SCAN, number=2)
    host = Host(speed_px=0, scan=surface, video_delay_ns=0)
    host.run()
    with host.record(tmp_path / "case.flimrec"):
        host.scan_square(patch_px=110, x=0.35)
        host.pending += [dataclasses.replace(surface, end="stopped"), cavity]
        host.scan_square(x=0.6)
        host.pending.append(dataclasses.replace(cavity, end="stopped"))
        host.run()
        for keys, verdict in ((["n", ENTER], "suspicious"), (["y"], "nothing_found")):
            dialogue = CuttingOut(host.live)
            for key in keys:
                assert dialogue.prompt.startswith("Was region 1 of scan 1 cut out")
                dialogue.type(key)
            assert (dialogue.done, host.live.snapshot.finding.verdict) == (True, verdict)
        assert CuttingOut(host.live).done
    after = Host(scan=None)
    after.live.restore(tmp_path / "case.flimrec")
    assert after.live.finding().line == host.live.finding().line


def test_a_region_that_can_be_rescanned_cannot_be_declared_cut_out():
    case = ScannedCase()
    case.scan(patches=[PATCH])
    case.scan(patches=[PATCH], context="surface")
    with pytest.raises(ValueError, match="only a rescan settles"):
        case.declare_cut_out(1, 1)
    with pytest.raises(ValueError, match="has no region 2"):
        case.declare_cut_out(2, 2)
