"""The threads that film and map during `flimcart record`."""

import time
from types import SimpleNamespace

from flimcart_tools.theatre.filming import Filming
from support.host.scripted_host import Host
from support.live_cart import wait_for


def test_the_map_keeps_a_scans_lasers_on_only_while_the_command_is_not_hung(monkeypatch):
    monkeypatch.setattr("flimcart_tools.theatre.filming._LAST_FRAMES_S", 0)
    monkeypatch.setattr("flimcart_tools.theatre.filming._TICK_S", 0.005)
    polls = []
    cart = Host().cart

    def poll():
        polls.append(time.monotonic())
        return []

    cart.poll = poll
    video = SimpleNamespace(read=time.sleep, dropped=0, damaged=0)
    with Filming(cart, video, None, (0, 0, 1, 1)) as filming:
        time.sleep(0.1)
        assert not polls
        filming.attend()
        wait_for(lambda: polls)
