"""Every route to a stop, from the real SDK to the light of the real box, on a fake clock."""

import asyncio
import gc
import threading
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import msgpack
import pytest

import flimcart
from flimcart_firmware.service.condition import Condition
from flimcart_protocol import messages
from flimcart_protocol.framing import Frame
from support.box.fake_box import MS, FakeBox
from support.host.fake_threads import EventLoop, Pool, fake_threads
from support.host.fake_wire import Wire


@pytest.fixture
def box(tmp_path):
    return FakeBox(tmp_path)


@pytest.fixture
def rig(box, monkeypatch):
    box.host.ask(messages.Goodbye())
    box.host.reading = False
    with fake_threads(lambda: box.now_ns, lambda: box.run(0.001)) as threads:
        wire = Wire(threads, box.host.port)
        monkeypatch.setattr("flimcart.client.cart.open_transport", wire.open)
        loop = EventLoop(threads=1)
        loop.run_in_executor(None, threads.sleep, 3600)  # the application's own pool is busy throughout
        yield SimpleNamespace(threads=threads, wire=wire, run=loop.run_until_complete, sleep=threads.sleep)
        loop.close()


@pytest.fixture
def cart(rig, box):
    with flimcart.connect() as cart:
        box.with_background()
        yield cart


def goes_dark(rig, box, within_ms=50):
    """While the application does nothing at all."""
    asked_ns = box.now_ns
    rig.sleep(0.7)
    changes = [(time_ns - asked_ns) / MS for time_ns, _, _ in box.light]
    return not box.lit and max(changes, default=0) <= within_ms


def lose(rig, *kinds, times=1_000_000):
    left = iter(range(times))
    rig.wire.to_box = lambda message, frame: (
        [] if message["type"] in kinds and next(left, None) is not None else [frame]
    )


def test_a_stop_needs_nothing_more_of_the_thread_that_asked(rig, box, cart):
    cart.start_scan()
    wait = cart.request_stop()
    assert goes_dark(rig, box)
    assert (wait().end, cart.status.fault) == ("stopped", None)


def test_closing_stops(rig, box, cart):
    cart.start_scan()
    asked_ns = box.now_ns
    cart.close()
    assert not box.lit and box.light[-1][0] - asked_ns <= 50 * MS


def test_closing_withdraws_a_start_and_leaves_no_thread(rig, box, cart):
    start = cart.stoppable(cart.start_scan)
    lose(rig, "goodbye", times=3)
    Pool(1).submit(cart.close)
    rig.threads.run_threads()
    with pytest.raises(flimcart.Refused, match="stopped before it began"):
        start()
    rig.sleep(0.3)
    with flimcart.connect() as again:
        pass
    assert not again.connected and not box.light


def test_closing_stops_before_it_waits_for_a_disk_or_a_watcher(rig, box, cart):
    recorded = []
    closed = []
    cart._source.recorder = SimpleNamespace(
        active=False,
        add_message=lambda message, host_ns: recorded.append(type(message)),
        close=lambda: closed.append(box.lit),
    )
    cart._source._share = SimpleNamespace(active=False, close=lambda: closed.append(box.lit))
    cart._source.request(messages.StartScan(context="cavity"), 5)
    cart.close()
    assert closed == [False, False] and messages.Stop in recorded
    cart._source.recorder = None


def test_an_async_stop_that_is_cancelled_at_once_is_still_obeyed(rig, box, cart):
    async def application():
        stopper = flimcart.AsyncCart(cart)
        await stopper.start_scan()
        asyncio.ensure_future(stopper.stop_scan()).cancel()
        assert goes_dark(rig, box)

    rig.run(application())


def test_an_async_stop_is_answered_while_the_applications_pool_is_busy(rig, box, cart):
    cart.start_scan()
    assert rig.run(asyncio.wait_for(flimcart.AsyncCart(cart).stop_scan(), 1)).end == "stopped"


def test_an_async_stop_that_is_awaited_later_stops_then(rig, box, cart):
    stop = flimcart.AsyncCart(cart).stop_scan()
    cart.start_scan()
    assert rig.run(stop).end == "stopped"


def test_an_async_stop_withdraws_a_start_that_was_called_and_not_yet_awaited(rig, box, cart):
    async def application():
        both = flimcart.AsyncCart(cart)
        return await asyncio.gather(both.start_scan(), both.stop_scan(), return_exceptions=True)

    assert rig.run(application())[0].code == "interrupted"
    assert not box.light


def test_cancelling_a_background_stops_it_though_the_loop_gets_no_turn(rig, box, cart):
    async def application():
        task = asyncio.ensure_future(flimcart.AsyncCart(cart).capture_background())
        while not box.lit:
            await asyncio.sleep(0.01)
        task.cancel()
        assert goes_dark(rig, box)
        with pytest.raises(asyncio.CancelledError):
            await task

    rig.run(application())


def test_a_cancelled_background_has_stopped_once_it_is_awaited_and_logs_no_error(rig, box, cart, caplog):
    async def application():
        task = asyncio.ensure_future(flimcart.AsyncCart(cart).capture_background())
        while not box.lit:
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        assert not box.lit
        await asyncio.sleep(0.1)

    rig.run(application())
    gc.collect()
    assert "never retrieved" not in caplog.text


def test_leaving_an_async_connection_stops_and_closes_it_even_if_that_is_cancelled(rig, box):
    async def application():
        async with flimcart.connect_async() as cart:
            box.with_background()
            await cart.start_scan()
            asyncio.current_task().cancel()
            lose(rig, "goodbye", times=8)  # as if the thread that closes were slow

    with pytest.raises(asyncio.CancelledError):
        rig.run(application())
    assert goes_dark(rig, box)
    assert box.other_host.ask(messages.Hello()).status.fault is None


@pytest.mark.parametrize("after_s", [0, 0.005, 0.5])
def test_an_async_connection_is_closed_whenever_it_is_cancelled(rig, box, after_s):
    async def connection():
        async with flimcart.connect_async():
            await asyncio.sleep(9)

    async def application():
        task = asyncio.ensure_future(connection())
        await asyncio.sleep(after_s)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert isinstance(box.other_host.ask(messages.Hello()), messages.Welcome)

    rig.run(application())


def test_an_async_connection_that_fails_says_why(rig, box):
    async def application():
        async with flimcart.connect_async():
            pass

    box.other_host.ask(messages.Hello())
    with pytest.raises(flimcart.CartBusy) as raised:
        rig.run(application())
    assert raised.value.__context__ is None


def test_ctrl_c_in_a_background_stops_it(rig, box, cart, monkeypatch):
    def interrupt(*_):
        assert box.lit
        monkeypatch.undo()
        raise KeyboardInterrupt

    cart.start_scan()
    cart.stop_scan()
    monkeypatch.setattr("flimcart.client.link.Link._repeat", interrupt)
    with pytest.raises(KeyboardInterrupt):
        cart.capture_background()
    assert goes_dark(rig, box)


def test_a_stop_that_is_lost_and_overtaken_is_obeyed(rig, box, cart):
    cart.start_scan()
    lose(rig, "stop", times=1)
    wait = cart.request_stop()
    Pool(1).submit(cart.stream_waveforms, 0)
    assert goes_dark(rig, box, within_ms=60)
    assert (wait().end, cart.status.fault) == ("stopped", None)


def test_a_cart_that_never_hears_the_stop_shuts_itself_off_though_points_are_taken(rig, box, cart):
    cart.start_scan()
    lose(rig, "stop")
    cart.request_stop()
    taking = Pool(1).submit(list, cart.points())
    assert goes_dark(rig, box, within_ms=600)
    assert taking.exception().cause == "host_lost"


def test_a_start_that_was_lost_is_not_repeated_after_a_stop_that_was_lost_too(rig, box, cart):
    lose(rig, "start_scan")
    start = Pool(1).submit(cart.start_scan)
    rig.sleep(0.2)
    lose(rig, "stop")
    cart.request_stop()
    rig.sleep(0.4)
    lose(rig)
    assert start.exception(2).code == "superseded"
    assert not box.light


def test_a_start_waits_until_an_earlier_stop_is_confirmed_and_is_not_ended_by_it(rig, box, cart):
    lose(rig, "stop", times=12)
    cart.request_stop()
    cart.start_scan()
    rig.sleep(0.5)
    assert box.lit


def test_an_unconfirmed_stop_is_repeated_briskly_and_holds_back_only_what_fires(rig, box, cart):
    sent = Counter()

    def count(message, frame):
        sent[message["type"]] += 1
        first_copy = message["type"] == "stream_waveforms" and sent["stream_waveforms"] == 1
        return [] if message["type"] == "stop" or first_copy else [frame]

    cart.start_scan()
    rig.wire.to_box = count
    rig.sleep(0.3)
    assert sent["heartbeat"] <= 6
    cart.request_stop()
    rig.sleep(0.2)
    assert 9 <= sent["stop"] <= 14
    cart.stream_waveforms(0)


def test_a_start_that_waits_behind_an_unconfirmed_stop_is_withdrawn_by_another(rig, box, cart):
    lose(rig, "stop")
    cart.request_stop()
    start = Pool(1).submit(cart.start_scan)
    rig.sleep(0.1)
    cart.request_stop()
    assert start.exception(1).code == "interrupted"


@pytest.mark.parametrize("stop_first", [True, False])
def test_a_start_on_either_side_of_an_unconfirmed_stop_ends_with_the_link(rig, box, cart, stop_first):
    lose(rig, "stop", "start_scan")
    if stop_first:
        cart.request_stop()
    start = Pool(1).submit(cart.start_scan)
    rig.sleep(0.01)
    if not stop_first:
        cart.request_stop()
    rig.wire.plugged = False
    assert isinstance(start.exception(1), flimcart.LinkLost)


def test_a_stop_that_waits_behind_a_long_reset_costs_no_heartbeats(rig, box, cart):
    cart.start_scan()
    box.hardware.uv_laser.lag_ns = 3000 * MS
    box.hardware.gate.error = "chip gone"
    rig.sleep(0.05)
    box.hardware.gate.error = None
    Pool(1).submit(cart.reset_fault)
    rig.sleep(0.05)
    cart.request_stop()
    rig.sleep(1.5)
    assert box.status.state == "reset"
    assert box.other_host.ask(messages.Hello()).error == "busy"


def test_a_stop_that_an_earlier_firmware_refuses_is_sent_again_under_a_new_number(rig, box, cart):
    def refuse(message, frame):
        if message["type"] != "stop":
            return [frame]
        rig.wire.port.post(
            messages.Reply(request=message["request"], error="superseded", detail="", status=None)
        )
        lose(rig)
        return []

    cart.start_scan()
    rig.wire.to_box = refuse
    assert cart.stop_scan().end == "stopped"


def test_a_stop_on_a_dead_link_says_so_to_whoever_waits(rig, box, cart):
    cart.start_scan()
    rig.wire.plugged = False
    wait = cart.request_stop()
    assert goes_dark(rig, box, within_ms=600)
    with pytest.raises(flimcart.LinkLost, match="check the cable"):
        wait()


def test_a_start_whose_reply_is_lost_until_its_case_has_ended_is_an_error_of_the_sdks_own(rig, box, cart):
    def lose_its_reply(message, frame):
        return [] if message["type"] == "reply" and message["request"] == 1 else [frame]

    rig.wire.to_host = lose_its_reply
    start = Pool(1).submit(cart.start_scan)
    rig.sleep(0.3)
    cart.stop_scan()
    cart.new_case()
    rig.wire.to_host = lambda message, frame: [frame]
    assert start.exception(1).code == "interrupted"


def test_a_reading_thread_that_dies_is_reported_by_every_call(rig, box, cart):
    cart.start_scan()
    rig.wire.to_host = lambda message, frame: [None]
    assert goes_dark(rig, box, within_ms=600)
    assert "reading thread failed (TypeError" in cart.poll()[-1].reason
    for call in (cart.start_scan, cart.stop_scan, cart.wait_connected, lambda: list(cart.points())):
        with pytest.raises(flimcart.LinkLost, match="reading thread failed"):
            call()


@pytest.mark.parametrize("stop", [messages.Stop, messages.Goodbye])
def test_the_box_obeys_a_stop_that_a_later_command_overtook(box, stop):
    host = box.scanning().host
    host.requests += 1
    late = stop(request=host.requests)
    host.ask(messages.StreamWaveforms(every=0))
    host.send(late)
    assert box.run_until(lambda: not box.lit) <= 50
    box.run(300)
    assert host.answers(late.request)[0].error is None


@pytest.mark.parametrize("fields", [{}, {"request": 0}, {"request": -1}, {"request": "7"}])
def test_the_box_obeys_a_stop_whatever_its_number(box, fields):
    box.host.ask(messages.Stop())
    for _ in range(2):
        box.scanning().host.write(
            Frame(box.host.session, 0, msgpack.packb({"type": "stop", **fields})).encode()
        )
        assert box.run_until(lambda: not box.lit, 100) <= 50
        box.run(300)


def test_the_box_runs_a_command_once_and_one_at_a_time(box):
    host = box.with_background().host
    host.ask(messages.StreamWaveforms(every=3))
    start = host.ask(messages.StartScan(context="cavity")).request
    assert host.ask(messages.NewCase()).error == "busy"
    box.run(100)
    assert [each.index for each in host.all(messages.Waveforms)][:2] == [0, 3]
    host.ask(messages.StreamWaveforms(every=-5))
    host.ask(messages.Stop())
    host.send(messages.StartScan(context="cavity", request=start))
    box.run(100)
    assert not box.lit
    host.heard = []
    newest = host.ask(messages.NewCase())
    host.send(messages.NewCase(request=newest.request))
    box.scanning().run(50)
    assert box.status.case == newest.status.case and not host.all(messages.Waveforms)


def test_a_repeat_of_stop_number_one_spares_the_next_scan(box):
    box.host.send(messages.Stop(request=1))
    box.scanning().host.send(messages.Stop(request=1))
    box.run(100)
    assert box.lit


def test_the_box_refuses_none_of_a_flood_of_stops(box):
    stops = [box.scanning().host.post(messages.Stop())]
    stops += [box.host.post(messages.Stop()) for _ in range(99)]
    box.run(300)
    assert [[reply.error for reply in box.host.answers(stop)] for stop in stops] == [[None]] * 100
    assert box.host.answers(stops[9])[0].status.scan.end == "stopped"


def test_a_repeated_stop_is_answered_after_the_last_point_and_spares_the_next_scan(box):
    host = box.scanning().host
    lost = host.requests + 1
    heard = host.requests + 2
    host.requests += 2
    for request in (heard, heard, lost):
        host.send(messages.Stop(request=request))
    box.run(300)
    assert [reply.status.scan.end for reply in host.answers(heard) + host.answers(lost)] == ["stopped"]
    box.scanning()
    for request in (heard, lost):
        host.send(messages.Stop(request=request))
    box.run(100)
    assert box.lit
    assert [reply.error for reply in host.answers(heard) + host.answers(lost)] == [None] * 3


def test_a_thread_that_dies_in_the_box_latches_a_fault_that_no_reset_clears(box):
    condition = Condition()
    with patch.object(threading, "excepthook", condition.note_dead_thread):
        thread = threading.Thread(target=lambda: 1 / 0, name="video")
        thread.start()
        thread.join()
    box.scanning().box.dead_thread = condition.dead_thread
    assert box.run_until(lambda: not box.lit) <= 50
    fault = box.host.ask(messages.ResetFault()).status.fault
    assert fault.cause == "thread_died" and "video thread died (ZeroDivisionError" in fault.detail
