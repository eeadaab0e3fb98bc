"""Watchers of a controlling host's shared stream."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import pytest

import flimcart
from flimcart.client import share as sharing
from flimcart_protocol import codec
from flimcart_protocol.framing import Frame
from flimcart_protocol.messages import Hello, Ping
from support.live_cart import REAL_TIME, wait_for

pytestmark = REAL_TIME


def measured(points):
    return [repr(replace(point, host_ns=None, received_host_ns=0)) for point in points]


def test_watchers_get_the_controllers_points_on_its_clock_whenever_they_join(cart, tmp_path):
    share = cart.share()
    with flimcart.connect(share.url) as early, early.record(tmp_path / "watched.flimrec"):
        cart.start_scan()
        points = list(islice(cart.points(), 40))
        with flimcart.connect(share.url) as late:
            points += islice(cart.points(), 60)
            assert (share.watchers, late.info.read_only, cart.info.read_only) == (2, True, False)
            cart.stop_scan()
            points += cart.points()
            seen = list(early.points())
            seen_late = list(late.points())
            assert measured(seen) == measured(points)
            assert measured(seen_late) == measured(points[seen_late[0].index :])
            assert seen[-1].host_ns == pytest.approx(points[-1].host_ns, abs=5e6)
            assert early.losses == late.losses == flimcart.Losses(0, 0, 0, 0, 0)
    with flimcart.connect(f"replay:{tmp_path / 'watched.flimrec'}?speed=inf") as replay:
        assert measured(replay.points()) == measured(points)


def test_a_watcher_can_neither_command_the_cart_nor_keep_its_lasers_on(cart):
    with flimcart.connect(cart.share().url) as watcher:
        for command in (watcher.start_scan, watcher.new_case, watcher.reset_fault, watcher.check):
            with pytest.raises(flimcart.Refused, match="shared stream"):
                command()
        cart.start_scan()
        with pytest.raises(flimcart.Refused, match="shared stream"):
            watcher.stop_scan()
        flimcart.connect(watcher.url).close()
        wait_for(lambda: watcher.status.emitting)
        with pytest.raises(flimcart.CartFault, match="application_stalled"):
            list(watcher.points())  # while the controller takes none


def test_a_watcher_that_floods_and_never_reads_costs_the_others_nothing(cart, monkeypatch):
    monkeypatch.setattr(sharing, "_BACKLOG_BYTES", 20_000)
    share = cart.share()
    hello, ping = (Frame(0, 0, codec.pack(each)).encode() for each in (Hello(), Ping(host_ns=1)))
    with socket.socket() as rude, flimcart.connect(share.url) as polite:
        rude.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        rude.connect(("127.0.0.1", int(share.url.rpartition(":")[2])))
        rude.setblocking(False)
        rude.send((hello + b"noise" + ping) * 20_000)
        cart.start_scan()
        assert len(list(islice(cart.points(), 120))) == 120
        scan = cart.stop_scan()
        assert len(list(polite.points())) == scan.points
        assert max(len(each.unsent) for each in share._watchers) < 40_000


def test_watchers_lose_the_cart_and_find_it_again_with_the_controller(cart, emulator):
    with pytest.raises(flimcart.FlimcartError, match="choose another"):
        cart.share(70_000)
    share = cart.share()
    with flimcart.connect(share.url) as watcher:
        emulator.call("cable", plugged=False)
        wait_for(lambda: not watcher.connected)
        time.sleep(0.1)
        emulator.call("cable", plugged=True)
        assert watcher.wait_connected(20) and watcher.status.case == cart.status.case
        cart.close()
        wait_for(lambda: not watcher.connected)


def test_a_sharing_thread_that_dies_hangs_up_and_is_reported(emulator, monkeypatch):
    cart = flimcart.connect(emulator.url)
    share = cart.share()
    with flimcart.connect(share.url) as watcher:
        monkeypatch.setattr(share, "_broadcast", None)
        wait_for(lambda: not watcher.connected)
    assert not share.active and cart.connected
    with pytest.raises(flimcart.FlimcartError, match="sharing thread failed"):
        cart.close()


@pytest.mark.parametrize("begin", [lambda cart, path: cart.share(), flimcart.Cart.record])
def test_of_threads_that_share_or_record_at_once_only_one_does(cart, tmp_path, begin):
    together = threading.Barrier(4)

    def attempt(number):
        together.wait()
        return begin(cart, tmp_path / f"{number}.flimrec")

    with ThreadPoolExecutor(4) as pool:
        attempts = [pool.submit(attempt, number) for number in range(4)]
    assert sum("already" in str(each.exception()) for each in attempts) == 3
    next(each.result() for each in attempts if not each.exception()).close()
    assert len(list(tmp_path.iterdir())) <= 1
    begin(cart, tmp_path / "next.flimrec").close()
