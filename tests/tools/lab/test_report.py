import re
from html import unescape

import msgpack
import pytest

from flimcart.recording.layout import LinkDown
from flimcart_kernel import InputError
from flimcart_protocol.messages import Measurement, StartScan, Stop
from flimcart_tools.commands.report import report
from support.recorded_box import HOST_AHEAD_NS, SMALL_CALIBRATION, RecordedBox

MARK = "<b>frozen</b> & é"


def page_of(path):
    report(path, path.parent)
    html = (path.parent / "report.html").read_text(encoding="utf-8")
    return html, " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def test_a_case_with_a_resumed_scan_a_mark_and_losses(tmp_path):
    box = RecordedBox(tmp_path, fps=10, size=(480, 270), calibration=SMALL_CALIBRATION)
    box.lose = lambda each: isinstance(each, Measurement) and each.scan == 1 and 50 <= each.index < 57
    with box.record(path := tmp_path / "case.flimrec", raw=True) as recorder:
        box.background()
        box.scan(1.3)
        recorder.add_note(
            "mark", msgpack.packb({"text": MARK, "x": 0.5, "y": 0.5}), box.now_ns + HOST_AHEAD_NS
        )
        box.host.ask(StartScan(context="cavity", resume=True))
        box.run(200)
        box.host.ask(Stop())
        box.run(200)
        box.scan(0.2, "surface")
    html, text = page_of(path)
    assert re.findall("<h2>(Scan.*?)</h2>", html) == ["Scan 1: cavity", "Scan 3: surface"]
    assert html.count('src="data:image/jpeg') == 2 and "<b>frozen" not in html and MARK in text
    assert f"Measured {sum(point.scan < 3 for point in box.points)} " in text
    assert "Points measured, but not recorded 7" in text and "Simulated data" in text
    assert (
        "Not assessed: no point has a call" in text
        and "trained on cavity scans, and this is a surface" in text
    )
    assert "of the scanned area has a call" in text
    assert box.status.model_sha256 in text and "detectors SIMULATED-1, SIMULATED-2" in text


def test_with_no_video_nothing_is_called_clear_and_faults_are_listed(tmp_path):
    box = RecordedBox(tmp_path, calibration=SMALL_CALIBRATION).with_background()
    with box.record(path := tmp_path / "case.flimrec") as recorder:
        box.scan(0.1, stop=False)
        box.host.alive = False
        box.run_until(lambda: box.status.fault)
        box.run(300)
        recorder.add_message(LinkDown(reason="unplugged"), box.now_ns + HOST_AHEAD_NS)
    text = page_of(path)[1]
    assert "Not assessed: there is no video" in text and "No suspicious" not in text
    assert text.count(box.status.fault.detail) == 1 and "link to the cart was lost unplugged" in text

    path.write_bytes(path.read_bytes()[:-30])
    assert "cut short" in page_of(path)[1]
    (tmp_path / "report.html").write_text("the pathologist's own")
    with pytest.raises(InputError, match="--overwrite"):
        page_of(path)
