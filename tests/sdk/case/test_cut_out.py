"""The case's answer is about what is left in the patient, when the surface and specimens are scanned too."""

import dataclasses

import pytest

from flimcart_tools.theatre.viewer.dialogues import CuttingOut
from flimcart_tools.window import ENTER
from support.host.scanned_cases import PATCH, ScannedCase
from support.host.scripted_host import SCAN, Host

SECOND_FOCUS = (700, 360, 50)
SPECIMEN = {"context": "specimen", "site": 1}


def test_a_specimens_region_counts_only_until_the_cavity_is_assessed():
    case = ScannedCase()
    assert case.scan(patches=[PATCH], **SPECIMEN).line.startswith("Specimen - Suspicious: 1 region")
    assert case.scan(context="specimen", site=2).verdict == "suspicious"
    assert case.scan(end="fault").line == (
        "Suspicious: region 1 of scan 1 is on the specimen, and the cavity is not assessed"
    )
    finding = case.scan()
    assert (finding.verdict, finding.earlier[0].state) == ("nothing_found", "cut_out")
    assert finding.line.endswith("of the area scanned; the specimen was suspicious")


@pytest.mark.parametrize(
    ("cavity", "verdict"),
    [({}, "nothing_found"), ({"end": "fault"}, "not_assessed"), ({"patches": [PATCH]}, "suspicious")],
)
@pytest.mark.parametrize("on_specimen", [[], [PATCH]])
def test_a_specimen_scanned_after_its_cavity_leaves_the_patients_answer(cavity, verdict, on_specimen):
    case = ScannedCase()
    before = case.scan(**cavity)
    finding = case.scan(patches=on_specimen, **SPECIMEN)
    assert (finding.verdict, finding.reason) == (verdict, before.reason)
    assert finding.line.startswith("Specimen - Suspicious" if on_specimen else "Specimen - Nothing found")
    assert finding.line.endswith(f"Patient - {before.line}")
    assert [each for each, _ in finding.answers_at(1)] == [finding.scan_verdict, verdict]


@pytest.mark.parametrize("context", ["specimen", "standard"])
def test_a_later_scan_outside_the_patient_does_not_hide_a_suspicious_specimen(context):
    case = ScannedCase()
    before = case.scan()
    case.scan(patches=[PATCH], **SPECIMEN)
    assert case.scan(context=context, site=2).line.endswith(f"{before.line}; the specimen was suspicious")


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
    surface, cavity = dataclasses.replace(SCAN, context="surface"), dataclasses.replace(SCAN, number=2)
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


def test_only_a_region_of_the_surface_can_be_declared_cut_out():
    case = ScannedCase()
    case.scan(patches=[PATCH])
    case.scan(patches=[PATCH], context="surface")
    with pytest.raises(ValueError, match="only a rescan settles"):
        case.declare_cut_out(1, 1)
    with pytest.raises(ValueError, match="has no region 2"):
        case.declare_cut_out(2, 2)
