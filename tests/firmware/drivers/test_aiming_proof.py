"""The camera's proof that the gate darkens the aiming beam, on a fake clock."""

import pytest

from flimcart_firmware.drivers.bench_mode import NoLaser
from flimcart_firmware.lasers.aiming_poll import AimingPoll

FRAME_NS = 33_000_000


def warm_up(shows_beam, has_video=lambda frame: True, delay_frames=14):
    """`shows_beam` gets the frame's number, and whether the laser was on when the frame was taken."""
    laser, was_on = NoLaser(), [False] * delay_frames
    poll = AimingPoll("aiming laser", laser, lambda: len(was_on) * FRAME_NS)
    for frame in range(60):
        beams = [shows_beam(frame, was_on[-delay_frames])] if poll.watching and has_video(frame) else []
        poll.see(beams, has_video=has_video(frame))
        poll.want(True)
        poll.exchange()
        was_on.append(laser.is_on())
        if poll.state == "on" or poll.error:
            break
    return poll


@pytest.mark.parametrize("delay_frames", [1, 14])
def test_a_beam_that_passes_the_shut_gate_is_an_error_until_the_reset(delay_frames):
    poll = warm_up(lambda frame, on: on, delay_frames=delay_frames)
    assert poll.state != "on" and "with the gate shut" in poll.error
    poll.recheck()
    assert poll.error is None


@pytest.mark.parametrize(
    "scene",
    [
        {"shows_beam": lambda frame, on: False},
        {"shows_beam": lambda frame, on: frame % 5 == 0},
        {"shows_beam": lambda frame, on: True},
        {"shows_beam": lambda frame, on: on, "has_video": lambda frame: False},
        {"shows_beam": lambda frame, on: on, "has_video": lambda frame: frame < 10},
    ],
    ids=["dark", "stray finds", "a blue instrument", "no video", "video lost"],
)
def test_a_dark_beam_or_a_camera_that_cannot_tell_lets_the_warm_up_end(scene):
    poll = warm_up(**scene)
    assert (poll.state, poll.error, poll.watching) == ("on", None, False)
