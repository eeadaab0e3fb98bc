"""`make test-dicom`: a report's DICOM files against dciodvfy, and a local Orthanc."""

import json
import socket
import subprocess
import urllib.request
from contextlib import suppress

import numpy as np
import pydicom
import pytest

import flimcart
from flimcart_kernel import InputError
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.commands.case.anonymise import anonymise
from flimcart_tools.commands.case.report import report
from support.box.recorded_box import SMALL_CALIBRATION, RecordedBox
from support.live_cart import wait_for

WHO = flimcart.Identity(
    patient_id="0042-é", accession_number="A-77", site="扁桃体", side="left", operator="Σ"
)


def record(folder, who, seconds, fps):
    scenario = Scenario(patch_radius=0.2, sweep_s=max(seconds, 1), typical_patient=True)
    box = RecordedBox(folder, scenario, fps=fps, calibration=SMALL_CALIBRATION)
    with box.record(folder / "case.flimrec", raw=False) as recorder:
        recorder.identify(who)
        box.background()
        box.scan(seconds)
        box.scan(0.3, "surface")
    return recorder.path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    report(record(folder, WHO, 12, fps=15), folder, dicom=True)
    return folder


def errors_in(folder):
    paths = sorted(folder.glob("*.dcm"))
    assert [path.name for path in paths] == ["findings.dcm", "scan-1.dcm", "scan-2.dcm"]
    checks = [subprocess.run(["dciodvfy", path], capture_output=True, errors="replace") for path in paths]
    assert "ComprehensiveSR" in checks[0].stderr and "SCImage" in checks[1].stderr
    return [line for check in checks for line in check.stderr.splitlines() if "Error" in line]


def test_they_pass_dciodvfy(folder):
    assert errors_in(folder) == []


def test_so_do_those_with_no_video_identity_or_date(tmp_path):
    anonymise(record(tmp_path, WHO, 0.3, fps=None), tmp_path / "copy.flimrec")
    report(tmp_path / "copy.flimrec", tmp_path, dicom=True)
    assert errors_in(tmp_path) == []
    assert pydicom.dcmread(tmp_path / "scan-1.dcm").PatientID.startswith("FLIM-")


def test_they_hold_the_findings_under_the_patient_and_are_marked_as_research(folder):
    scan = json.loads((folder / "report.json").read_text())["scans"][0]
    findings, picture = (pydicom.dcmread(folder / name) for name in ("findings.dcm", "scan-1.dcm"))
    for each in (findings, picture):
        assert (each.PatientID, each.AccessionNumber) == (WHO.patient_id, WHO.accession_number)
        assert each.ContentQualification == "RESEARCH" and "SIMULATED" in each.SeriesDescription
    texts = [element.value for element in findings.iterall() if element.keyword == "TextValue"]
    assert scan["verdict"] == "suspicious" and scan["line"] in texts and WHO.site in texts
    outline = next(element.value for element in findings.iterall() if element.keyword == "GraphicData")
    assert np.reshape(outline, (-1, 2))[:-1] - 0.5 == pytest.approx(
        np.array(scan["regions"][0]["outline_px"]), abs=0.01
    )
    red, _, blue = picture.pixel_array.mean(axis=(0, 1))
    assert picture.pixel_array.shape == (360, 640, 3) and red > blue


def test_an_accession_number_that_does_not_fit_is_refused_and_never_shortened(tmp_path):
    path = record(tmp_path, flimcart.Identity(accession_number="1" * 17), 0.1, fps=None)
    with pytest.raises(InputError, match="up to 16"):
        report(path, tmp_path / "out", dicom=True)


@pytest.fixture
def orthanc(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    config = {
        "StorageDirectory": str(tmp_path),
        "IndexDirectory": str(tmp_path),
        "HttpPort": port,
        "DicomServerEnabled": False,
        "RemoteAccessAllowed": False,
    }
    (tmp_path / "orthanc.json").write_text(json.dumps(config))
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(path, content=None):
        with direct.open(f"http://127.0.0.1:{port}/{path}", content, timeout=30) as reply:
            return reply.read()

    def is_up():
        with suppress(OSError):
            return ask("system")

    with subprocess.Popen(
        ["/usr/sbin/Orthanc", tmp_path / "orthanc.json"], stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(is_up)
            yield ask
        finally:
            server.terminate()


def test_orthanc_stores_them_as_one_study_and_gives_them_back(folder, orthanc):
    for path in folder.glob("*.dcm"):
        stored = json.loads(orthanc("instances", path.read_bytes()))
        assert orthanc(f"instances/{stored['ID']}/file") == path.read_bytes()
    query = {"Level": "Study", "Expand": True, "Query": {"AccessionNumber": WHO.accession_number}}
    (study,) = json.loads(orthanc("tools/find", json.dumps(query).encode()))
    assert study["PatientMainDicomTags"]["PatientID"] == WHO.patient_id and len(study["Series"]) == 2

    report(folder / "case.flimrec", folder, dicom=True)
    again = [json.loads(orthanc("instances", path.read_bytes())) for path in folder.glob("*.dcm")]
    assert [each["Status"] for each in again] == ["AlreadyStored"] * 3


def test_a_folder_never_mixes_two_patients(tmp_path):
    out = tmp_path / "out"
    first = record(tmp_path, WHO, 0.1, fps=None).rename(tmp_path / "first.flimrec")
    report(first, out, dicom=True)
    (out / "scan-9.dcm").write_text("a radiologist's own")
    report(first, out)
    assert len(list(out.glob("*.dcm"))) == 4
    report(record(tmp_path, flimcart.Identity(patient_id="another"), 0.1, fps=None), out)
    assert [path.name for path in out.glob("*.dcm")] == ["scan-9.dcm"]
