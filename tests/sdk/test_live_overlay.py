"""LiveOverlay with a scripted cart, on tissue that slides 6 px a frame."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import flimcart
from support.scenes import FRAME_NS, cavity

SCAN = flimcart.Scan(case="a", number=1, context="cavity", started_device_ns=0, points=0, end=None)


def partly(kind, **fields):
    return kind(**dict.fromkeys(field.name for field in dataclasses.fields(kind)) | fields)


class Host:
    def __init__(self, **options):
        self.pending, self.index = [SCAN], 0
        self.cart = SimpleNamespace(
            poll=lambda: [self.pending.pop(0) for _ in self.pending[:]],
            clock=SimpleNamespace(host_ns=lambda device_ns: device_ns),
            connected=True,
            losses=flimcart.Losses(0, 0, 0, 0, 0),
            status=partly(
                flimcart.Status, state="scanning", video=True, video_delay_ns=0, case="a", scan=SCAN
            ),
        )
        self.live = flimcart.LiveOverlay(self.cart, **options)

    def measure(self, position, frames_ago=0):
        host_ns = (self.index - frames_ago) * FRAME_NS
        self.pending.append(
            partly(
                flimcart.Point, position=position, host_ns=host_ns, label="healthy", score=-1, lifetimes_ns=()
            )
        )

    def run(self, frames=1, frame_ns=FRAME_NS):
        """Returns the centre of the green in the last picture, if there is any."""
        for _ in range(frames):
            self.index += 1
            frame = cavity()[180:540, 6 * self.index :][:, :640]
            picture = self.live.compose(frame, self.index * frame_ns).astype(int)
        green = np.argwhere(picture[..., 1] > picture[..., 2] + 10)
        return tuple(green.mean(axis=0)[::-1]) if len(green) else None


@pytest.fixture
def mapped():
    host = Host(video_delay_ns=0)
    host.run()
    host.measure((0.5, 0.5))
    assert host.run()
    return host


@pytest.mark.parametrize("frames_ago", [0, 5])
def test_a_point_is_drawn_on_the_tissue_of_its_own_moment(frames_ago):
    host = Host(video_delay_ns=3 * FRAME_NS)
    host.run(6)
    host.measure((0.5, 0.5), frames_ago)
    assert (host.run() is None) == (frames_ago == 0)  # its frame is still on the way
    assert host.run(4) == pytest.approx((319.5 - 6 * (5 + frames_ago - 3), 179.5), abs=1)


def test_a_crop_moves_points_and_those_outside_it_are_counted():
    host = Host(crop=(0.25, 0, 0.75, 0.5), video_delay_ns=0)
    host.run()
    for position in ((0.375, 0.25), (0.1, 0.25), None):
        host.measure(position)
    assert host.run() == pytest.approx((159.5 - 6, 179.5), abs=1)
    assert "3 points  |  2 unplaced" in host.live.status_line()


@pytest.mark.parametrize("event", [dataclasses.replace(SCAN, number=2), partly(flimcart.Status, case="b")])
def test_a_new_scan_or_case_clears_the_map(mapped, event):
    mapped.pending.append(event)
    assert mapped.run() is None
    assert mapped.live.points == 0


def test_the_map_stays_after_its_scan_ends(mapped):
    mapped.pending.append(dataclasses.replace(SCAN, end="stopped"))
    assert mapped.run()
    assert mapped.live.warning() == ""


@pytest.mark.parametrize(
    ("end", "words"), [("no_tissue", "no tissue"), ("time_limit", "time limit"), ("footswitch", "footswitch")]
)
def test_a_scan_that_ends_by_itself_says_why(mapped, end, words):
    assert not mapped.live.finished
    mapped.pending.append(dataclasses.replace(SCAN, end=end))
    assert mapped.run()
    assert mapped.live.finished
    assert f"ended: {words}" in mapped.live.status_line()
    assert ("SCAN ENDED" in mapped.live.warning()) == (end == "no_tissue")


@pytest.mark.parametrize("crop", [(1, 0, 0, 1), (0, 0, 1280, 720), (0, 0, 1, np.nan)])
def test_a_wrong_crop_is_refused(crop):
    with pytest.raises(flimcart.FlimcartError, match="from 0 to 1"):
        Host(crop=crop)


def test_a_lost_link_hides_the_map_and_says_so(mapped):
    mapped.cart.connected = False
    assert mapped.run() is None
    assert "DISCONNECTED" in mapped.live.warning()


def test_lost_tracking_hides_the_map_and_says_so(mapped):
    picture = mapped.live.compose(np.zeros((360, 640, 3), np.uint8), 10 * FRAME_NS)
    assert not picture[60:320].any()
    assert picture[:60].any()
    assert "TRACKING LOST" in mapped.live.warning()


def test_points_wait_for_the_delay_and_a_delay_that_had_to_be_assumed_is_announced():
    host = Host()
    host.run()
    host.measure((0.5, 0.5))
    assert host.run() is None
    assert host.run(frame_ns=40 * FRAME_NS)
    assert "DELAY ASSUMED" in host.live.warning()
