"""The device clock, the video delays, and the placing of points between frames."""

import functools
from itertools import accumulate
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from flimcart.placing.beam_check import BeamCheck
from flimcart.stream.device_clock import DeviceClock
from flimcart.stream.placement import MAX_WAIT_NS, Placement
from flimcart.video.crop import Crop
from flimcart_protocol.blinks import estimate_delay_ns
from flimcart_protocol.messages import Beam, Pong
from flimcart_tools.files.video_file import VideoFile
from flimcart_tools.simulation.video.beam_spot import draw_beam
from support.host.scenes import FRAME_NS, cavity

MS = 10**6
S = 10**9
EDGES = [
    (S + ms * MS, n % 2 == 0) for n, ms in enumerate(accumulate((0, 190, 137, 171, 109, 223, 151, 119, 197)))
]


def lit_at(time_ns):
    return sum(edge_ns <= time_ns for edge_ns, _ in EDGES) % 2 == 1


@pytest.mark.parametrize("drift_ppm", [-100, 0, 100])
def test_the_clock_follows_drift_through_jitter_and_a_long_one_way_jam(drift_ppm):
    rng = np.random.default_rng(0)
    clock = DeviceClock()
    errors_ns = []
    assert clock.host_ns(0) is None

    def device_ns(host_ns):
        return 10**15 + round(host_ns * (1 + drift_ppm * 1e-6))

    for sent_ns in range(0, 300 * S, S // 10):
        jam_ns = 20 * MS * (100 * S < sent_ns < 130 * S)
        there_ns = sent_ns + 300_000 + round(rng.exponential(MS))
        back_ns = there_ns + 300_000 + round(rng.exponential(3 * MS)) + jam_ns
        clock.update(
            Pong(host_ns=sent_ns, received_device_ns=device_ns(there_ns), sent_device_ns=device_ns(there_ns)),
            back_ns,
        )
        errors_ns.append(abs(clock.host_ns(device_ns(back_ns)) - back_ns))
    assert max(errors_ns[10:]) < MS
    assert clock.drift_ppm == pytest.approx(drift_ppm, abs=10)


@pytest.mark.parametrize("jump_s", [-5, 0.05, 5])
def test_a_jump_of_either_clock_is_taken_up_within_a_second(jump_s):
    rng = np.random.default_rng(0)
    clock = DeviceClock()
    for sent_ns in range(0, 61 * S, S // 10):
        offset_ns = 10**15 + round(jump_s * S) * (sent_ns > 60 * S)
        there_ns = sent_ns + 300_000 + round(rng.exponential(MS))
        pong = Pong(
            host_ns=sent_ns, received_device_ns=there_ns + offset_ns, sent_device_ns=there_ns + offset_ns
        )
        clock.update(pong, there_ns + 300_000 + round(rng.exponential(MS)))
    assert clock.host_ns(sent_ns + offset_ns) == pytest.approx(sent_ns, abs=2 * MS)


@pytest.mark.parametrize("fps", [25, 30, 60])
def test_blinks_give_the_delay_to_well_within_a_frame(fps):
    rng = np.random.default_rng(fps)
    for delay_ns in range(0, 201 * MS, 10 * MS):
        times_ns = np.arange(rng.integers(S // fps), 3 * S, S // fps).tolist()
        frames = [(time_ns, lit_at(time_ns - delay_ns) and rng.random() > 0.02) for time_ns in times_ns]
        assert estimate_delay_ns(EDGES, frames) == pytest.approx(delay_ns, abs=0.6 * S / fps)


@pytest.mark.parametrize(
    "seen",
    [
        lambda t: True,
        lambda t: False,
        lambda t: t // FRAME_NS % 2 == 0,
        lambda t: lit_at(t - 900 * MS),
        lambda t: t > S,
    ],
)
def test_frames_that_do_not_show_the_blinks_give_no_delay(seen):
    assert estimate_delay_ns(EDGES, [(t, seen(t)) for t in range(0, 4 * S, FRAME_NS)]) is None


@functools.cache
def small_cavity():
    return cv2.resize(cavity(), (640, 360), interpolation=cv2.INTER_AREA)


def watch(delay_ns, *, blinks, speed, shown=True, clip=None):
    def beam_xy(time_ns):
        angle = speed * time_ns / S
        return 0.5 + 0.15 * np.cos(angle), 0.5 + 0.2 * np.sin(angle)

    host = BeamCheck(Crop())
    for index, time_ns in enumerate(range(S // 2, 3 * S, FRAME_NS)):
        if lit_at(time_ns) or not blinks:
            host.add_beam(time_ns, *beam_xy(time_ns))
        if blinks and 0 <= time_ns - EDGES[-1][0] - S // 2 < FRAME_NS:
            host.add_blinks(EDGES)
        frame = (clip[index] if clip else small_cavity()).copy()
        moment_ns = time_ns + 7 * MS - delay_ns
        if shown and (lit_at(moment_ns) or not blinks):
            draw_beam(frame, np.multiply(beam_xy(moment_ns), (640, 360)) - 0.5, radius_px=5)
        host.add_frame(frame, time_ns + 7 * MS)
    return host.delay_ns


@pytest.mark.parametrize("delay_ms", [0, 60, 200])
@pytest.mark.parametrize(("blinks", "speed"), [(True, 0), (True, 1.5), (False, 1.5)])
def test_the_host_measures_its_delay_from_the_blinks_or_else_from_the_beams_travel(delay_ms, blinks, speed):
    assert watch(delay_ms * MS, blinks=blinks, speed=speed) / MS == pytest.approx(delay_ms, abs=12)


@pytest.mark.parametrize(("blinks", "within_ms"), [(True, 10), (False, 30)])
def test_the_host_measures_its_delay_on_pale_tissue_and_glare_that_move(shared_data, blinks, within_ms):
    clip = [cv2.resize(frame, (640, 360)) for frame in VideoFile(shared_data / "video/laparoscopy.mp4")]
    for first in (0, 80, 160):
        delay_ns = watch(60 * MS, blinks=blinks, speed=1.5, clip=clip[first:])
        assert delay_ns / MS == pytest.approx(60, abs=within_ms)


@pytest.mark.parametrize(
    ("blinks", "speed", "shown"), [(True, 1.5, False), (False, 1.5, False), (False, 0, True)]
)
def test_a_video_with_no_beam_or_a_steady_one_gives_no_delay(blinks, speed, shown):
    assert watch(60 * MS, blinks=blinks, speed=speed, shown=shown) is None


def test_sightings_from_before_the_box_knew_its_delay_do_not_mislead_the_host():
    def beam_xy(time_ns):
        return 0.5 + 0.15 * np.cos(3 * time_ns / S), 0.5 + 0.2 * np.sin(5 * time_ns / S)

    host = BeamCheck(Crop())
    delays_ns = []
    for time_ns in range(S, 4 * S, FRAME_NS):
        box_delay_ns = 100 * MS if time_ns > 3 * S else None
        host.add_beam(time_ns - (box_delay_ns or 0), *beam_xy(time_ns - 100 * MS), box_delay_ns)
        frame = small_cavity().copy()
        draw_beam(frame, np.multiply(beam_xy(time_ns - 160 * MS), (640, 360)) - 0.5, radius_px=5)
        host.add_frame(frame, time_ns)
        delays_ns += [host.delay_ns] * (host.delay_ns is not None)
    assert len(delays_ns) > 25
    assert np.divide(delays_ns, MS) == pytest.approx(160, abs=12)


def place(sightings, video_delay_ns=0):
    """The position of a point at 100 ms, from (ms, x) sightings."""
    placement = Placement()
    placement.add_measurement(SimpleNamespace(device_ns=100 * MS), 0)
    for ms, x in sightings:
        assert placement.waiting
        placement.add_beam(Beam(device_ns=ms * MS, video_delay_ns=video_delay_ns, x=x, y=x and 0.5))
    ((_, _, position),) = placement.take(0, flush=False) or placement.take(MAX_WAIT_NS + 1, flush=False)
    return position and round(position[0], 6)


@pytest.mark.parametrize(
    ("sightings", "x"),
    [
        ([(50, 0.1), (90, 0.30), (130, 0.34), (170, 0.9)], 0.31),
        ([(60, 0.30), (90, None), (120, 0.36)], 0.34),
        ([(10, 0.30), (140, 0.31)], None),  # too long unseen
        ([(90, 0.2), (120, 0.8)], None),  # a jump
        ([(60, 0.3), (90, 0.3)], None),  # never extrapolated
        ([(110, 0.3)], None),
        ([], None),
    ],
)
def test_a_point_is_placed_between_two_close_sightings_or_not_at_all(sightings, x):
    assert place(sightings) == x


def test_nothing_is_placed_until_the_box_knows_its_delay():
    assert place([(90, 0.3), (120, 0.3)], video_delay_ns=None) is None


@pytest.mark.parametrize(("lit_ms", "unplaced"), [(range(1025, 1400, 33), 0), (range(1091, 1330, 33), 21)])
def test_a_scans_two_ends_are_placed_if_the_beam_showed_as_soon_and_as_long_as_it_could(lit_ms, unplaced):
    placement = Placement()
    taken = []
    for ms in range(900, 1700):
        if ms in range(1000, 1400, 8):
            placement.add_measurement(SimpleNamespace(device_ns=ms * MS), ms * MS)
        if (ms - 60 - 1025) % 33 == 0:
            x = (ms - 60) / 2000 if ms - 60 in lit_ms else None
            placement.add_beam(Beam(device_ns=(ms - 60) * MS, video_delay_ns=60 * MS, x=x, y=x))
        taken += placement.take(ms * MS, flush=False)
    placed = {point.device_ns / (2000 * MS): xy[0] for point, _, xy in taken if xy}
    assert (len(taken), len(placed)) == (50, 50 - unplaced)
    assert list(placed.values()) == pytest.approx(list(placed))


@pytest.mark.parametrize("exposure_ms", [16, 33])
def test_a_long_exposure_that_shortens_the_dark_spells_does_not_hide_the_blinks(exposure_ms):
    for phase_ns in range(0, FRAME_NS, 4 * MS):
        frames = [
            (t + 80 * MS, lit_at(t - exposure_ms * MS // 2) or lit_at(t + exposure_ms * MS // 2))
            for t in range(S + phase_ns, 3 * S, FRAME_NS)
        ]
        assert estimate_delay_ns(EDGES, frames) / MS == pytest.approx(80, abs=8)


def test_the_beams_travel_refines_what_the_blinks_gave_at_ten_frames_a_second():
    def beam_xy(time_ns):
        return 0.5 + 0.15 * np.cos(2 * time_ns / S), 0.5 + 0.2 * np.sin(2 * time_ns / S)

    host = BeamCheck(Crop())
    errors_ms = []
    for time_ns in range(S + 45 * MS, 6 * S, 100 * MS):
        frame = small_cavity().copy()
        if lit_at(time_ns):
            host.add_beam(time_ns, *beam_xy(time_ns))
            draw_beam(frame, np.multiply(beam_xy(time_ns), (640, 360)) - 0.5, radius_px=5)
        if time_ns // (100 * MS) == 24:
            host.add_blinks(EDGES)
        host.add_frame(frame, time_ns + 60 * MS)
        errors_ms += [abs(host.delay_ns / MS - 60)] if time_ns > 2.9 * S else []
    assert errors_ms[0] > 8 and errors_ms[-1] < 3
