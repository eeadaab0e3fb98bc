"""A recording that holds its host's map gives that map, with no tracking."""

import json
from collections import Counter

import numpy as np
import pytest

import flimcart
from flimcart.playback.play import play
from flimcart.recording.reader import SAMPLE_PATH
from flimcart_protocol.messages import REPORTS
from flimcart_tools.commands.case.report import report
from flimcart_tools.commands.lab.analyze import analyze
from flimcart_tools.theatre.report.contents import read_report
from support.host.scanned_cases import circle
from support.live_cart import wait_for

FRAMES = 66  # of the sample: its background, and about 3 s of its scan


def watch_sample(path, frames_watched):
    """Record the sample's start as a host would that draws it. Returns that host."""
    with play(SAMPLE_PATH) as (cart, video, recording):
        last_ns = recording.frames_host_ns[FRAMES]
        recorder = flimcart.Recorder(path, recording.info, recording.started_host_ns, Counter(), raw=False)
        with recorder, pytest.MonkeyPatch.context() as patch:
            patch.setattr(flimcart.Cart, "recorder", recorder)
            for message, host_ns in recording.messages(*REPORTS):
                if host_ns <= last_ns:
                    recorder.add_message(message, host_ns)
            live = flimcart.LiveCase(cart)
            placed = {}
            for number, (frame, host_ns) in zip(range(FRAMES + 1), video, strict=False):
                wait_for(lambda: not recorder._video.waiting.full())
                recorder.add_frame(frame, host_ns)
                if number > frames_watched:
                    recorder.judge_frame(host_ns, shows_tissue=True)
                    continue
                live.update(frame, host_ns)
                placed |= {point.index: anchor for point, anchor in live.anchored}
                if number == 30:
                    live.set_scale(0.12)
                    live.outline_cavity(circle(320, 180, 90))
                if number == frames_watched:
                    live.mark("last", (300, 150))
    return live, placed


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "case.flimrec"
    return path, *watch_sample(path, FRAMES)


def test_the_places_are_the_hosts_own_and_nothing_is_tracked(watched, monkeypatch):
    path, live, placed = watched
    monkeypatch.setattr(flimcart.TissueTracker, "update", None)
    recorded = flimcart.replay_case(path)
    (scan,) = recorded.cases[0].scans
    assert np.array_equal(recorded.anchors[list(placed)], list(placed.values()))
    assert np.isfinite(recorded.anchors[:, 0]).sum() == len(placed) > 250
    assert scan.end == "cut_short"
    assert scan.points == len(recorded.anchors)  # with those that were on their way
    (region,) = scan.regions()
    (shown,) = live.regions()
    assert region.diameter_mm == pytest.approx(shown.diameter_mm, rel=0.01)
    last = recorded.sightings[-1]
    assert last.host_ns == pytest.approx(live.marks[0].host_ns, abs=6e8)
    assert region.seen_in(last.view()).on_screen.centre_px == pytest.approx(
        shown.seen_in(live.tracker.view).on_screen.centre_px, abs=12
    )


def test_the_report_and_analyze_give_that_finding(watched, tmp_path, monkeypatch):
    monkeypatch.setattr(flimcart.TissueTracker, "update", None)
    read = read_report(watched[0])
    analyze(watched[0], csv=tmp_path / "points.csv", regions=tmp_path / "regions.json")
    (scan,) = read.contents["scans"]
    analyzed = json.loads((tmp_path / "regions.json").read_text())
    assert read.pictures[0].shape == (360, 640, 3)
    assert analyzed["unplaced_cancer_calls"] == scan["points"]["unplaced_cancer"]
    assert analyzed["regions"][0]["diameter_mm"] == pytest.approx(scan["regions"][0]["diameter_mm"], abs=0.06)
    assert analyzed["findings"][0]["assessed_share"] == pytest.approx(scan["coverage"]["called"], abs=0.001)
    assert scan["coverage"]["of"] == "cavity"


def test_the_report_tracks_and_judges_again_when_asked_and_says_so(watched, tmp_path):
    report(watched[0], tmp_path, afresh=True)
    (scan,) = json.loads((tmp_path / "report.json").read_text())["scans"]
    assert scan["verdict"] == "suspicious"
    assert any("worked out afresh" in caveat for caveat in scan["caveats"])


def test_a_host_that_stopped_watching_leaves_the_rest_to_the_video(tmp_path):
    _, placed = watch_sample(tmp_path / "case.flimrec", 40)
    recorded = flimcart.replay_case(tmp_path / "case.flimrec")
    assert not recorded.as_stored
    assert np.isfinite(recorded.anchors[:, 0]).sum() > len(placed) + 150
