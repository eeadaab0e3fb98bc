"""The camera's proof that the gate darkens the aiming beam, on a fake clock."""

import random
from types import SimpleNamespace

import pytest

from flimcart_firmware.beam.sighting import FOUND, Candidate, Sighting
from flimcart_firmware.drivers.bench_mode import NoLaser
from flimcart_firmware.lasers.aiming_poll import AimingPoll
from support.box.beam_rig import BeamRig, twin_at

FRAME_NS = 33_000_000


def spot(track=0, xy=(0.5, 0.5)):
    return Candidate(track, xy, 20, 200)


def warm_up(spots, has_video=lambda frame: True, delay_frames=14, poll_frames=1):
    """`spots` gets the frame's number, and whether the laser was on when the frame was taken."""
    laser = NoLaser()
    was_on = [False] * delay_frames
    poll = AimingPoll("aiming laser", laser, lambda: len(was_on) * FRAME_NS)
    video = SimpleNamespace(threshold=FOUND, obeyed_ns=None, unseen_ns=None)
    for frame in range(900):
        video.has_video = has_video(frame)
        seen = Sighting(len(was_on) * FRAME_NS, True, tuple(spots(frame, was_on[-delay_frames])))
        poll.see([seen] if video.has_video else [], video)
        poll.want(True)
        if frame % poll_frames == 0:
            poll.exchange()
        was_on.append(laser.is_on())
        if poll.state == "on" or poll.error:
            return poll, frame
    pytest.fail("the warm-up never ended")


def comers_and_goers(seed):
    """Up to three look-alikes, each in view about half of the time, on a beat or at random."""
    rng = random.Random(seed)
    spells = []
    for first_track in range(0, 1000 * rng.randint(1, 3), 1000):
        frames = rng.uniform(5, 60)
        regular = rng.random() < 0.5
        wanders = rng.random() < 0.5
        shown = [None] * rng.randrange(40)
        xy = (rng.random(), rng.random())
        for track in range(first_track, first_track + 1000):
            xy = (rng.random(), rng.random()) if wanders else xy
            for each in (spot(track, xy), None):
                shown += [each] * round(frames if regular else 1 + rng.expovariate(1 / frames))
            if len(shown) > 900:
                break
        spells.append(shown)
    return lambda frame, on: [shown[frame] for shown in spells if shown[frame]]


def test_none_of_a_thousand_warm_ups_among_look_alikes_accuses_the_gate():
    polls = [
        warm_up(comers_and_goers(seed), delay_frames=1 + seed % 14, poll_frames=1 + seed % 3)[0]
        for seed in range(1000)
    ]
    assert [poll.error for poll in polls] == [None] * 1000
    assert sum(poll.notice is not None for poll in polls) < 50


@pytest.mark.parametrize("delay_frames", [1, 14])
@pytest.mark.parametrize("company", [[], [spot(-1, (0.2, 0.2))]], ids=["alone", "beside a look-alike"])
def test_a_beam_that_passes_the_shut_gate_is_an_error_until_the_reset(delay_frames, company):
    def leak(frame, on):
        return company + ([spot(frame // 20, (0.5, 0.3 + frame / 900))] if on else [])

    poll, frames = warm_up(leak, delay_frames=delay_frames)
    assert poll.state != "on" and "with the gate shut" in poll.error
    assert frames * FRAME_NS < 10e9
    poll.recheck()
    assert poll.error is None


@pytest.mark.parametrize(
    "blob",
    [
        Candidate(0, (0.55, 0.46), -3, 200),
        Candidate(1, (0.51, 0.5), -3, 200),
        Candidate(0, (0.5, 0.5), 4, 85),
    ],
    ids=["on its track", "in its place", "passing but dim"],
)
def test_a_faint_blob_in_the_dark_does_not_excuse_a_leak(blob):
    poll, _ = warm_up(lambda frame, on: [spot()] if on else [blob])
    assert "with the gate shut" in poll.error


def test_a_blob_that_wavers_about_the_threshold_is_no_leak():
    poll, _ = warm_up(lambda frame, on: [Candidate(0, (0.5, 0.5), FOUND + (2 if on else -2), 200)])
    assert (poll.state, poll.error, poll.notice) == ("on", None, None)


def test_a_leak_among_things_that_come_and_go_is_never_passed_in_silence():
    caught = 0
    for seed in range(50):
        others = comers_and_goers(seed)
        poll, _ = warm_up(
            lambda frame, on, others=others: others(frame, on) + ([spot(-1, (2, 2))] if on else [])
        )
        assert poll.error or "kept coming into view" in poll.notice
        caught += poll.error is not None
    assert caught >= 45


@pytest.mark.parametrize(
    ("scene", "notice"),
    [
        ({"spots": lambda frame, on: []}, None),
        ({"spots": lambda frame, on: [spot()] if frame % 5 == 0 else []}, None),
        ({"spots": lambda frame, on: [spot()]}, None),
        ({"spots": lambda frame, on: [spot()] if on else [], "has_video": lambda frame: False}, "no video"),
        (
            {"spots": lambda frame, on: [spot()] if on else [], "has_video": lambda frame: frame < 10},
            "no video",
        ),
    ],
    ids=["dark", "stray finds", "a blue instrument", "no video", "video lost"],
)
def test_a_dark_beam_or_a_camera_that_cannot_tell_lets_the_warm_up_end(scene, notice):
    poll, frames = warm_up(**scene)
    assert (poll.state, poll.error) == ("on", None) and frames < 60
    assert poll.notice is None if notice is None else notice in poll.notice


def test_a_leak_is_caught_in_real_frames_that_hold_a_perfect_likeness():
    rig = BeamRig(twin_at((0.85, 0.3)), fps=15)
    rig.leaks = True
    assert "with the gate shut" in rig.warm_up().poll.error


def test_a_camera_that_does_not_see_the_beam_has_proved_nothing_until_it_does():
    rig = BeamRig(hand=lambda time_s: (0.5, 0.5) if time_s > 14 else None, fps=15).background()
    assert "could not prove" in rig.poll.notice
    rig.run(0.5)
    rig.scan(2)
    assert rig.poll.notice is None
