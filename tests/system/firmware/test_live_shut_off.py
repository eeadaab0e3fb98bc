"""Real processes are killed and frozen, and the emulated optics say when the light stopped.

Run with -s to see the times. The limits are the promised ones.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from support.live_cart import QUICK, REAL_TIME, Events, connect_ready, wait_for

pytestmark = REAL_TIME

HOST = """
import sys, flimcart
cart = flimcart.connect(sys.argv[1], case=sys.argv[2])
cart.start_scan()
for point in cart.points():
    point.index == 10 and print(flush=True)
"""


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    return Events(tmp_path_factory.mktemp("live") / "events.jsonl")


@pytest.fixture(scope="module")
def systemd(events):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(events.path.with_name("notify")))
        listener.settimeout(5)
        yield listener


@pytest.fixture(scope="module")
def emulator(events, systemd):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOTIFY_SOCKET", systemd.getsockname())
        emulator = Emulator(QUICK, events.path)
    with emulator:
        yield emulator


@pytest.fixture
def cart(emulator):
    with connect_ready(emulator) as cart:
        yield cart


@pytest.fixture
def scanning(cart):
    cart.start_scan()
    assert len(list(islice(cart.points(), 10))) == 10
    return cart


@pytest.fixture
def dark_within(events, request):
    def check(limit_ms, since_s):
        took_ms = events.dark_after_ms(since_s)
        print(f"\n{request.node.name}: dark after {took_ms:.0f} ms")
        assert -50 < took_ms < limit_ms

    return check


def take_points_until(cart, error):
    with pytest.raises(error) as caught:
        list(cart.points())
    return caught.value


def test_an_async_stop_that_is_cancelled_at_once_with_the_pool_busy(scanning, dark_within):
    async def application():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, time.sleep, 0.3)
        since_s = time.monotonic()
        asyncio.create_task(flimcart.AsyncCart(scanning).stop_scan()).cancel()
        dark_within(50, since_s)  # which blocks the loop too

    asyncio.run(application())
    assert (scanning.stop_scan().end, scanning.status.fault) == ("stopped", None)


def test_closing_stops_the_light_and_leaves_no_fault(scanning, emulator, dark_within):
    since_s = time.monotonic()
    scanning.close()
    dark_within(50, since_s)
    with flimcart.connect(emulator.url, case=scanning.status.case) as cart:
        assert (cart.status.state, cart.status.scan.end) == ("ready", "stopped")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_dead_host(cart, emulator, events, dark_within, number):
    cart.close()
    with subprocess.Popen(
        [sys.executable, "-c", HOST, emulator.url, cart.status.case], stdout=subprocess.PIPE
    ) as host:
        try:
            assert host.stdout.readline()
            host.send_signal(number)
            dark_within(600, time.monotonic())
            host.send_signal(signal.SIGCONT)
            time.sleep(0.3)
        finally:
            host.kill()
    with flimcart.connect(emulator.url) as cart:
        assert cart.status.fault.cause == "host_lost"
    assert events.dark_at_s()


def test_an_unplugged_host_reconnects_to_a_dark_cart(scanning, emulator, events, dark_within):
    emulator.call("cable", plugged=False)
    dark_within(600, time.monotonic())
    take_points_until(scanning, flimcart.LinkLost)
    with pytest.raises(flimcart.LinkLost, match="wait_connected"):
        scanning.start_scan()
    emulator.call("cable", plugged=True)
    wait_for(lambda: flimcart.Reconnected() in scanning.poll())
    assert (scanning.reconnections, scanning.status.fault.cause) == (1, "host_lost")
    assert scanning.losses.points_lost > 0
    assert events.dark_at_s()


def test_an_application_that_stops_taking_points(scanning, dark_within):
    dark_within(2000, time.monotonic())
    assert take_points_until(scanning, flimcart.CartFault).cause == "application_stalled"


def test_an_application_that_hangs_beside_a_running_overlay_thread(scanning, dark_within):
    with flimcart.OverlayThread(flimcart.LiveOverlay(scanning)) as thread:
        thread.take_events()
        thread.call(lambda _: None).result(5)
        dark_within(2000, time.monotonic())
    assert take_points_until(scanning, flimcart.CartFault).cause == "application_stalled"


def test_an_open_interlock(scanning, emulator, dark_within):
    emulator.call("interlock", closed=False)
    dark_within(150, time.monotonic())
    assert take_points_until(scanning, flimcart.CartFault).cause == "interlock"
    with pytest.raises(flimcart.CartFault, match="close it"):
        scanning.reset_fault()
    emulator.call("interlock", closed=True)


def test_triggers_that_stop(scanning, emulator, dark_within):
    emulator.call("miss_triggers", fraction=1)
    dark_within(200, time.monotonic())
    emulator.call("miss_triggers", fraction=0)
    assert take_points_until(scanning, flimcart.CartFault).cause == "triggers_lost"


@pytest.mark.parametrize(("laser", "silent"), [("uv", False), ("aiming", False), ("uv", True)])
def test_a_controller_that_faults_or_falls_silent(scanning, emulator, dark_within, laser, silent):
    emulator.call("laser_trouble", laser=laser, error=1, silent=silent)
    fault = take_points_until(scanning, flimcart.CartFault)
    shown_s = emulator.call("state")["controllers"][laser]["trouble_shown_s"]
    emulator.call("laser_trouble", laser=laser, error=0, silent=False)
    dark_within(150, shown_s + silent * 1.0)  # silence shows when the poll's one-second time-out ends
    assert fault.cause == "laser_error"
    assert f"{laser} laser" in str(fault).lower()


def test_the_firmware_is_small_and_has_no_network_socket_or_training_library(scanning, events):
    process = Path(f"/proc/{events.firmware_pid}")
    peak_kb = int(process.joinpath("status").read_text().split("VmHWM:")[1].split()[0])
    print(f"\npeak memory {peak_kb / 1000:.0f} MB")
    assert peak_kb < 150_000
    assert not {"sklearn", "matplotlib", "scipy"} & set(process.joinpath("maps").read_text().split("/"))
    targets = set()
    for path in process.joinpath("fd").iterdir():
        with suppress(FileNotFoundError):
            targets.add(str(path.readlink()))
    unix = {f"socket:[{line.split()[6]}]" for line in process.joinpath("net/unix").read_text().splitlines()}
    assert {target for target in targets if target.startswith("socket:")} <= unix


def test_a_frozen_firmware_stays_dark_when_it_thaws(scanning, events, dark_within):
    os.kill(events.firmware_pid, signal.SIGSTOP)
    try:
        dark_within(150, time.monotonic())
    finally:
        os.kill(events.firmware_pid, signal.SIGCONT)
    assert take_points_until(scanning, flimcart.CartFault).cause == "loop_stalled"
    assert events.dark_at_s()


def test_a_killed_firmware_restarts_dark_and_turns_the_controllers_off(
    scanning, emulator, events, dark_within, systemd
):
    os.kill(events.firmware_pid, signal.SIGKILL)
    dark_within(150, time.monotonic())
    seen = events.all()
    take_points_until(scanning, flimcart.LinkLost)
    wait_for(lambda: scanning.connected and scanning.status.state == "ready")
    assert [event["event"] for event in events.all()[len(seen) :]] == ["firmware_started"]
    assert not any(each["on"] for each in emulator.call("state")["controllers"].values())
    with pytest.raises(flimcart.Refused, match="no background"):
        scanning.start_scan()
    told = [systemd.recv(64) for _ in range(4)]  # the emulator itself listened to the first start
    assert told == [b"READY=1", b"STATUS=in service", b"WATCHDOG=1", b"WATCHDOG=1"]


def test_a_stop_signal_darkens_the_lasers_and_turns_the_controllers_off(
    scanning, emulator, events, dark_within
):
    pid = events.firmware_pid
    os.kill(pid, signal.SIGTERM)
    dark_within(150, time.monotonic())
    wait_for(lambda: not Path(f"/proc/{pid}").exists())
    assert not any(each["on"] for each in emulator.call("state")["controllers"].values())
