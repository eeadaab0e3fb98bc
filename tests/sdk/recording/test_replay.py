"""`replay:FILE`, on the SDK's sample and on a case from the fake-clock box."""

import math
import subprocess
import sys
import time
from itertools import islice

import pytest

import flimcart
from flimcart.recording import layout
from flimcart.recording.reader import SAMPLE_PATH
from flimcart_protocol import messages
from flimcart_protocol.messages import Measurement, NewCase
from support.box.recorded_box import RecordedBox


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """A surface scan that loses point 5, a cavity scan that ends in a fault, and one that is cut off."""
    folder = tmp_path_factory.mktemp("replay")
    box = RecordedBox(folder).with_background()
    box.lose = lambda message: isinstance(message, Measurement) and message.index == 5
    with box.record(folder / "case.flimrec"):
        box.scan(0.3, "surface")
        box.lose = lambda message: False
        box.scan(0.2, stop=False)
        box.hardware.gate.inputs = box.hardware.gate.inputs._replace(interlock_closed=False)
        box.run(400)
        box.hardware.gate.inputs = box.hardware.gate.inputs._replace(interlock_closed=True)
        box.host.ask(messages.ResetFault())
        box.host.ask(NewCase())
        box.with_background().scan(0.2, stop=False)
    return f"replay:{folder / 'case.flimrec'}", box.points


def until_the_end(cart):
    events = []
    while not (events and isinstance(events[-1], flimcart.Disconnected)):
        events += cart.poll(0.1)
    return events


def test_the_sample_is_small_simulated_and_runs_the_first_program_without_opencv():
    program = """
import sys, flimcart
with flimcart.connect("replay:?speed=inf") as cart:
    cart.capture_background()
    cart.start_scan()
    points = list(cart.points())
assert all(point.simulated for point in points) and {"healthy", "cancer"} <= {point.label for point in points}
assert sum(point.position is not None for point in points) > 0.95 * len(points) > 900
assert not [name for name in sys.modules if name.startswith(("cv2", "flimcart_kernel"))]
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert SAMPLE_PATH.stat().st_size < 2_000_000


def test_the_sample_is_of_todays_format_and_its_model_has_a_rule_for_findings():
    with flimcart.Recording(SAMPLE_PATH) as sample:
        assert sample.version == layout.VERSION
        assert sample.info.status.finding_rule
        assert not any(status.notices for status, _ in sample.messages(messages.Status))


def test_a_host_program_meets_each_scan_loss_and_fault_as_it_happened(case):
    url, sent = case
    with flimcart.connect(url, speed=math.inf) as cart:
        assert cart.capture_background() == cart.status.background
        assert cart.start_scan().context == "surface"
        points = list(cart.points())
        assert list(cart.points()) == []
        assert cart.start_scan().number == 2
        with pytest.raises(flimcart.CartFault, match="interlock"):
            points.extend(cart.points())
        cart.reset_fault()
        assert cart.start_scan().number == 1
        points += cart.points()
        assert cart.status.scan.end == "cut_short"
        assert [point.score for point in points] == [point.score for point in sent[:5] + sent[6:]]
        assert cart.losses == flimcart.Losses(1, 0, 0, 0, 0)
        with pytest.raises(flimcart.Refused, match="no further scan"):
            cart.start_scan()


@pytest.mark.parametrize("speed", [5, math.inf])
def test_with_no_commands_it_plays_everything_at_any_speed_and_drops_nothing(case, speed):
    url, sent = case
    with flimcart.connect(url, speed=speed, queue_size=4) as cart:
        cart.stream_waveforms(10)
        events = until_the_end(cart)
        assert not cart.connected
    assert sum(isinstance(event, flimcart.Point) for event in events) == len(sent) - 1
    raw = [event.index for event in events if isinstance(event, flimcart.Waveforms)]
    assert raw == [point.index for point in sent if point.index % 10 == 0]
    ends = [event.end for event in events if isinstance(event, flimcart.Scan)]
    assert ends == [None, "stopped", None, "fault", None, "cut_short"]


@pytest.mark.parametrize(("url", "points"), [("replay:", 24), ("replay:?speed=0.25", 6)])
def test_it_is_never_ahead_of_its_speed(url, points):
    with flimcart.connect(url) as cart:
        cart.start_scan()
        began_s = time.monotonic()
        list(islice(cart.points(), points))
    assert time.monotonic() - began_s > 0.19


def test_a_scan_that_is_stopped_early_ends_there_with_no_loss(case):
    with flimcart.connect(case[0], speed=math.inf) as cart:
        points = list(islice(cart.points(), 3))
        scan = cart.stop_scan()
        points += cart.points()
        assert (scan.end, scan.points, cart.status.state) == ("stopped", len(points), "ready")
        cart.start_scan()
        assert (next(cart.points()).scan, cart.losses.points_lost) == (2, 0)


def test_video_keeps_step_with_the_events_and_skips_with_the_commands():
    with flimcart.connect("replay:", speed=math.inf) as cart, flimcart.VideoSource("replay:") as video:
        assert not any(isinstance(event, flimcart.Point) for event in cart.poll())
        cart.start_scan()
        frames = 0
        points = 0
        for _, host_ns in video:
            arrivals_ns = [
                event.received_host_ns for event in cart.poll() if isinstance(event, flimcart.Point)
            ]
            assert all(host_ns - 700_000_000 < each <= host_ns for each in arrivals_ns)
            frames = frames + 1
            points = points + len(arrivals_ns)
        assert points == cart.status.scan.points
        assert 0 < video.dropped == len(cart.recording.frames_host_ns) - frames


def test_mistakes_are_explained(case, tmp_path):
    for url, problem in {
        f"replay:{tmp_path}/none": "none: cannot read the recording: No such file",
        f"replay:{tmp_path}": "cannot read the recording: Is a directory",
        "replay:?speed=fast": "a speed is a number",
        "replay:?speed=0": "must be above 0",
        "replay:?speed=nan": "must be above 0",
    }.items():
        with pytest.raises(flimcart.RecordingError, match=problem):
            flimcart.connect(url)
    with pytest.raises(flimcart.RecordingError, match="connect to the same URL first"):
        flimcart.VideoSource(f"replay:{tmp_path}/none").read(0)
    with flimcart.connect(case[0]) as cart:
        with pytest.raises(flimcart.RecordingError, match="recorded with no video"):
            flimcart.VideoSource(case[0])
        with pytest.raises(flimcart.Refused, match="needs a live cart"):
            cart.upload_model(__file__)
        with pytest.raises(flimcart.RecordingError, match="already a recording"):
            cart.record(tmp_path / "copy")
