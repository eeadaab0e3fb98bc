import sys
import threading

import numpy as np
import pytest

import flimcart
from support.host.scenes import FRAME_NS
from support.host.scripted_host import SIZE, Host, painted

PATIENCE_S = 20


@pytest.fixture
def host():
    return Host(speed_px=0, video_delay_ns=0)


def hold(thread):
    """Keep the thread busy until the event that is returned is set."""
    began = threading.Event()
    release = threading.Event()

    def wait(_):
        began.set()
        release.wait(PATIENCE_S)

    thread.call(wait)
    assert began.wait(PATIENCE_S)
    return release


def test_frames_are_tracked_and_drawn_as_by_update(host):
    anchored = []
    with flimcart.OverlayThread(host.live, lambda live: anchored.extend(live.anchored)) as thread:
        for host.index in range(1, 4):
            point = host.measure((0.5, 0.5))
            thread.submit(host.frame(), host.index * FRAME_NS)
            mark = thread.call(lambda live: live.mark("A", (100, 100))).result(PATIENCE_S)
    assert (anchored[-1][0], host.live.marks[-1]) == (point, mark)
    host.live.redraw()
    assert painted(thread.layer(SIZE)).mean(axis=0) == pytest.approx((320, 180), abs=1.5)


def test_a_busy_thread_holds_up_nobody_and_takes_the_newest_frame_as_it_was(host):
    with flimcart.OverlayThread(host.live) as thread:
        release = hold(thread)
        for frame in (np.zeros_like(host.frame()), np.zeros_like(host.frame()), host.frame()):
            thread.submit(frame, FRAME_NS)
            frame[:] = 0  # the caller reuses its buffer
        assert thread.layer(SIZE).shape == (360, 640, 4)
        assert host.live.tracker.lost
        release.set()
    assert (thread.frames_skipped, host.live.tracker.lost) == (2, False)


def test_the_cart_is_polled_only_when_the_application_shows_that_it_is_alive(host):
    polls = []

    def poll():
        polls.append(1)
        return []

    host.cart.poll = poll
    with flimcart.OverlayThread(host.live) as thread:
        counts = [thread.call(lambda _: len(polls)).result(PATIENCE_S)]
        for sign_of_life in (
            lambda: thread.submit(host.frame()),
            thread.take_events,
            lambda: thread.layer(SIZE),
        ):
            sign_of_life()
            counts.append(thread.call(lambda _: len(polls)).result(PATIENCE_S))
    assert (counts, len(polls)) == ([0, 1, 2, 2], 2)


def test_a_bad_frame_or_call_is_the_callers_error_and_the_thread_goes_on(host):
    with flimcart.OverlayThread(host.live) as thread:
        with pytest.raises(ValueError, match="BGR"):
            thread.submit(np.zeros((4, 4), np.uint8))
        with pytest.raises(flimcart.FlimcartError, match="not being tracked"):
            thread.call(lambda live: live.mark("A", (1, 1))).result(PATIENCE_S)
        thread.submit(host.frame())
    assert not host.live.tracker.lost
    with pytest.raises(flimcart.FlimcartError, match="closed"):
        thread.submit(host.frame())


def test_a_failure_on_the_thread_reaches_the_application(host):
    def fail():
        raise flimcart.LinkLost("gone")

    host.cart.poll = fail
    with pytest.raises(flimcart.LinkLost), flimcart.OverlayThread(host.live) as thread:
        release = hold(thread)
        thread.submit(host.frame())
        waiting = thread.call(lambda live: live.points)
        release.set()
    assert isinstance(waiting.exception(0), flimcart.LinkLost)
    with pytest.raises(flimcart.LinkLost):
        thread.submit(host.frame())


def test_a_callback_that_exits_does_not_end_the_thread_in_silence(host):
    thread = flimcart.OverlayThread(host.live, lambda live: sys.exit())
    assert isinstance(thread.call(lambda live: sys.exit()).exception(PATIENCE_S), SystemExit)
    with pytest.raises(flimcart.FlimcartError, match="overlay thread failed"), thread:
        thread.submit(host.frame())
