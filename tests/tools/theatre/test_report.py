import csv
import json
import re
import stat
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from html import unescape
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest

import flimcart
from flimcart.case.storing import journal
from flimcart.live import sightings
from flimcart.recording.layout import PREFIX, Kind, LinkDown, encode_chunk, encode_messages, status_in
from flimcart.recording.reader import SAMPLE_PATH
from flimcart.recording.scans import STATUS_KINDS, recorded_scans
from flimcart.recording.timeline import Shown, Timeline
from flimcart_kernel import Calibration, InputError, Model
from flimcart_protocol.messages import REPORTS, Beam, DyeCheck, Measurement, StartScan, Stop
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.commands.case.anonymise import anonymise
from flimcart_tools.commands.case.report import report
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.theatre.report.timeline import read_timeline
from support.box.recorded_box import HOST_AHEAD_NS, SMALL_CALIBRATION, RecordedBox
from support.host.first_sample import FIRST_SAMPLE_PATH

STORED_CASE = Path(__file__).parents[2] / "fixtures/v3_case.flimrec"
MARK = "<b>frozen</b> & é"
WHO = flimcart.Identity(
    patient_id="00<i>42", accession_number="A-77", site="palatine tonsil", side="left", operator="Σ team"
)


def report_of(path):
    folder = path.with_suffix(".report")
    report(path, folder)
    html = (folder / "report.html").read_text(encoding="utf-8")
    return SimpleNamespace(
        folder=folder,
        html=html,
        text=" ".join(unescape(re.sub("<[^>]*>", " ", html)).split()),
        data=json.loads((folder / "report.json").read_text(encoding="utf-8")),
    )


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("case")
    box = RecordedBox(folder, fps=10, size=(480, 270), calibration=SMALL_CALIBRATION)
    box.lose = lambda each: isinstance(each, Measurement) and each.scan == 1 and 50 <= each.index < 57
    with box.record(folder / "case.flimrec", raw=True) as recorder:
        recorder.identify(flimcart.Identity(patient_id="mistyped"))
        recorder.identify(WHO)
        recorder.add_note("bed", b"ward 9", 0)
        box.background()
        box.scan(1.3)
        now_ns = box.now_ns + HOST_AHEAD_NS
        recorder.add_note("mark", msgpack.packb({"text": MARK, "x": 0.5, "y": 0.5}), now_ns)
        timeline = Timeline()
        for step, percent in enumerate((10, 20, 30)):
            warnings = (("blood", f"BLOOD ON {percent}%"),) if percent < 30 else ()
            shown = Shown(warnings, 1, "nothing_found", f"Nothing found, in {percent}%")
            timeline.write(recorder, shown, now_ns + step)
        resume = StartScan(context="cavity", resume=True)
        recorder.add_message(resume, now_ns + 3)
        box.host.ask(resume)
        box.run(200)
        box.host.ask(Stop())
        box.run(200)
        box.scan(0.2, "surface")
    return SimpleNamespace(box=box, path=recorder.path, report=report_of(recorder.path))


def test_a_case_with_a_resumed_scan_a_mark_and_losses(case):
    html = case.report.html
    text = case.report.text
    box = case.box
    assert re.findall("<h2>(Scan.*?)</h2>", html) == ["Scan 1: cavity", "Scan 3: surface"]
    assert html.count('src="data:image/jpeg') == 2 and "<b>frozen" not in html and MARK in text
    assert f"Measured {sum(point.scan < 3 for point in box.points)} " in text
    assert "Points measured, but not recorded 7" in text and "Simulated data" in text
    assert case.report.data["scans"][1]["cause"] == "no_calls"
    assert "trained on cavity scans, and this is a surface" in text
    assert box.status.model_sha256 in text and "detectors SIMULATED-1, SIMULATED-2" in text


def test_it_says_who_the_case_is_of_and_only_its_owner_may_read_it(case):
    assert case.report.data["identity"] == vars(WHO)
    assert "Patient ID 00<i>42 Accession number A-77" in case.report.text
    assert {stat.S_IMODE(path.stat().st_mode) for path in case.report.folder.iterdir()} == {0o600}


def test_the_timeline_has_what_was_commanded_and_shown(case):
    assert [(each["kind"], each["text"]) for each in case.report.data["timeline"]] == [
        ("scan", "Scan 1 ended: stopped"),
        ("warning", "BLOOD ON 10%"),
        ("finding", "Scan 1. Nothing found, in 10%"),
        ("mark", f"Mark 1: {MARK}"),
        ("warning_over", "BLOOD ON 20%"),
        ("finding", "Scan 1. Nothing found, in 30%"),
        ("command", "Resume the scan"),
        ("scan", "Scan 1 ended: stopped"),
        ("scan", "Scan 3 ended: stopped"),
    ]


def test_the_timeline_has_the_outline_and_the_scale():
    with flimcart.Recording(STORED_CASE) as recording:
        commands = [each.text for each in read_timeline(recording) if each.kind == "command"]
    assert sorted(commands) == ["Outline the cavity", "Set the scale (host)"]


def test_it_agrees_with_analyze(case, tmp_path):
    with suppress(InputError):  # raised, once the files are written, if no scan could be assessed
        analyze(case.path, csv=tmp_path / "points.csv", regions=tmp_path / "regions.json")
    findings = json.loads((tmp_path / "regions.json").read_text())["findings"]
    scans = case.report.data["scans"]
    assert [(each["verdict"], each["reason"]) for each in findings] == [
        (each["verdict"], each["reason"]) for each in scans
    ]
    rows = list(csv.DictReader((tmp_path / "points.csv").read_text().splitlines()))
    unplaced = [row["label"] for row in rows if not row["x_px"]]
    assert len(unplaced) == sum(each["points"]["measured"] - each["points"]["placed"] for each in scans)
    assert unplaced.count("cancer") == sum(each["points"]["unplaced_cancer"] for each in scans)


def test_a_recording_that_is_cut_inside_a_scan_reassures_nobody(case, tmp_path):
    with flimcart.Recording(case.path) as recording:
        cut_ns = list(recording.messages(Measurement))[130][1]
        chunks = [(chunk, payload) for chunk, payload in recording.chunks() if chunk.kind != Kind.END]
        entries = [entry for entry in recording.messages() if entry[1] < cut_ns]
    kept = [
        encode_chunk(Kind(chunk.kind), chunk.host_ns, payload)
        for chunk, payload in chunks
        if chunk.kind in (Kind.OPENING, Kind.SEGMENT) and chunk.host_ns < cut_ns
    ]
    path = tmp_path / "cut.flimrec"
    path.write_bytes(b"".join([PREFIX, *kept, encode_chunk(Kind.MESSAGES, cut_ns, encode_messages(entries))]))
    cut = report_of(path)
    assert [(each["verdict"], each["cause"]) for each in cut.data["scans"]] == [("not_assessed", "cut_short")]
    assert "cut short" in cut.text and "% of the" not in cut.data["scans"][0]["line"]
    assert "Coverage None" in cut.text


def test_an_anonymous_copy_has_the_same_findings_and_no_identity_or_date(case, tmp_path):
    anonymise(case.path, tmp_path / "copy.flimrec")
    copy = report_of(tmp_path / "copy.flimrec")
    identifier = case.box.status.case
    assert [each | {"case": identifier} for each in copy.data["scans"]] == case.report.data["scans"]
    assert identifier in case.report.text and identifier not in copy.text
    content = (tmp_path / "copy.flimrec").read_bytes()
    for secret in (WHO.patient_id, WHO.site, "mistyped", "ward 9", "frozen"):
        assert secret.encode() in case.path.read_bytes() and secret.encode() not in content
    dates = re.compile(r"\d{4}-\d\d-\d\d")
    assert dates.search(case.report.text) and not dates.search(copy.text)
    with flimcart.Recording(tmp_path / "copy.flimrec") as recording:
        assert recording.info.serial != case.report.data["cart"]["serial"]
        said = repr([recording.opening, recording.info, *recording.messages(*REPORTS)])
        assert identifier not in said
        assert set(re.findall(r"utc\w*=([^,)]*)", said)) == {"''", "0.0"}


def test_an_anonymous_copy_names_no_detector_and_is_scored_as_the_original(tmp_path, capsys):
    box = RecordedBox(tmp_path, calibration=SMALL_CALIBRATION)
    model = replace(Model.load(DEMO_MODEL_PATH), calibrations=(box.status.calibration_sha256,))
    box.upload_model(model.to_bytes())
    with box.record(tmp_path / "case.flimrec"):
        box.background()
        box.scan(0.2)
    anonymise(tmp_path / "case.flimrec", tmp_path / "copy.flimrec")
    with flimcart.Recording(tmp_path / "copy.flimrec") as copy:
        calibration = Calibration.from_bytes(copy.file(copy.info.status.calibration_sha256))
        assert copy.file(box.status.calibration_sha256) is None
    assert [each.serial for each in calibration.detectors] == ["anonymous-1", "anonymous-2", "anonymous-3"]
    for name in ("case", "copy"):
        analyze(tmp_path / f"{name}.flimrec", csv=tmp_path / f"{name}.csv")
    assert (tmp_path / "copy.csv").read_text() == (tmp_path / "case.csv").read_text()
    assert "calibration" not in capsys.readouterr().err


def test_an_anonymous_copy_leaves_out_a_failed_checks_words_which_may_name_detectors(tmp_path):
    summary = "their pulses fit the detectors in the order APD-7, APD-5"
    check = DyeCheck(
        passed=False, summary=summary, dye_ns=(), errors_ns=(), lowest_gains=(), highest_gains=(), utc_s=1.0
    )
    no_calls = f"the cart failed its dye check: {summary}"
    welcome = scanning_welcome()
    scan = replace(welcome.status.scan, no_calls=no_calls)
    welcome = replace(welcome, status=replace(welcome.status, check=check, no_calls=no_calls, scan=scan))
    with flimcart.Recorder(tmp_path / "case", welcome, 0, Counter()) as recorder:
        Timeline().write(recorder, Shown((("no_calls", no_calls),), 1, "not_assessed", no_calls), 0)
    anonymise(tmp_path / "case", tmp_path / "copy")
    with flimcart.Recording(tmp_path / "copy") as copy:
        said = repr([copy.info, *copy.notes("shown")])
    assert said.count("the cart failed its dye check") == 4
    assert "APD" not in said


def scanning_welcome():
    with flimcart.Recording(SAMPLE_PATH) as sample:
        (scan,) = recorded_scans(sample).values()
        return replace(sample.info, status=scan.status)


def test_a_copy_keeps_no_frame_of_a_scan_whose_beam_had_long_been_out_of_view(tmp_path):
    with flimcart.Recorder(tmp_path / "case", scanning_welcome(), 0, Counter(), all_frames=True) as recorder:
        for second, place in enumerate((0.5, None, None, 0.5)):
            recorder.add_message(Beam(device_ns=0, video_delay_ns=0, x=place, y=place), second * 10**9)
            recorder.add_frame(np.zeros((32, 32, 3), np.uint8), second * 10**9)
    anonymise(tmp_path / "case", tmp_path / "copy")
    with flimcart.Recording(tmp_path / "copy") as copy:
        assert copy.frames_host_ns == [0, 3 * 10**9]


def test_a_copy_of_an_earlier_releases_recording_keeps_only_its_scans_frames(tmp_path):
    anonymise(FIRST_SAMPLE_PATH, tmp_path / "copy.flimrec")
    with flimcart.Recording(FIRST_SAMPLE_PATH) as old, flimcart.Recording(tmp_path / "copy.flimrec") as copy:
        (scan,) = recorded_scans(old).values()
        start_ns = next(ns for each, ns in old.messages(*STATUS_KINDS) if status_in(each) == scan.status)
        assert copy.frames_host_ns == [
            ns for ns in old.frames_host_ns if start_ns <= ns <= scan.ended_host_ns
        ]
        assert 0 < len(copy.frames_host_ns) < len(old.frames_host_ns)


def test_a_copy_keeps_no_frame_from_after_a_link_was_lost_in_a_scan(tmp_path):
    with flimcart.Recorder(tmp_path / "case", scanning_welcome(), 0, Counter(), all_frames=True) as recorder:
        recorder.add_message(LinkDown(reason="unplugged"), 2 * 10**9)
        for second in (1, 3):
            recorder.add_frame(np.zeros((32, 32, 3), np.uint8), second * 10**9)
    anonymise(tmp_path / "case", tmp_path / "copy")
    with flimcart.Recording(tmp_path / "copy") as copy:
        assert copy.frames_host_ns == [10**9]


def test_a_copy_of_a_stored_map_restores_under_its_new_case_number(tmp_path):
    anonymise(STORED_CASE, tmp_path / "copy")
    with flimcart.Recording(tmp_path / "copy") as copy:
        case = journal.restore(copy, flimcart.TissueTracker())
        assert {case.identifier, *(scan.case for scan in case.scans)} == {copy.info.status.case}
        views = [msgpack.unpackb(content) for content, _ in copy.notes(sightings.TOPIC)]
        assert {view["case"] for view in views} == {case.identifier}
    assert case.scans and case.identifier != flimcart.recorded_case(STORED_CASE)


def test_with_no_video_nothing_is_called_clear_and_faults_are_listed(tmp_path):
    box = RecordedBox(tmp_path, calibration=SMALL_CALIBRATION).with_background()
    path = tmp_path / "case.flimrec"
    with box.record(path) as recorder:
        box.scan(0.1, stop=False)
        box.host.alive = False
        box.run_until(lambda: box.status.fault)
        box.run(300)
        recorder.add_message(LinkDown(reason="unplugged"), box.now_ns + HOST_AHEAD_NS)
    found = report_of(path)
    assert found.data["verdict"] == "not_assessed" and "There is no video" in found.text
    assert (
        found.text.count(box.status.fault.detail) == 1 and "link to the cart was lost unplugged" in found.text
    )

    path.write_bytes(path.read_bytes()[:-30])
    assert "cut short, so its last moments" in report_of(path).text
    (found.folder / "report.html").write_text("the pathologist's own")
    with pytest.raises(InputError, match="--overwrite"):
        report_of(path)


@pytest.mark.parametrize(
    "fields", [{"side": "L"}, {"patient_id": 42}, {"site": "x" * 65}, {"operator": "a\0b"}]
)
def test_a_bad_identity_is_refused(fields):
    with pytest.raises(ValueError, match=f"a case's {next(iter(fields))}"):
        flimcart.Identity(**fields)
