"""The client against the real firmware on the emulator."""

import hashlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import pytest

import flimcart
from flimcart_protocol.framing import VERSION, Frame
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.devices.controllers import Pty
from flimcart_tools.simulation.detectors import parametric_calibration
from support.live_cart import REAL_TIME, connect_ready, wait_for

pytestmark = REAL_TIME


def test_a_scan_delivers_every_point_in_order_and_then_ends(cart, emulator):
    cart.start_scan("specimen")
    points = list(islice(cart.points(), 60))
    scan = cart.stop_scan()
    points += cart.points()
    assert (scan.context, scan.end) == ("specimen", "stopped")
    assert [point.index for point in points] == list(range(emulator.call("state")["shots_fired"] // 4))
    assert all(point.simulated and point.position is None for point in points)
    true_ns = emulator.call("truth", device_ns=[points[-1].device_ns])["monotonic_ns"][0]
    assert points[-1].host_ns == pytest.approx(true_ns, abs=5e6)
    assert cart.losses == flimcart.Losses(0, 0, 0, 0, 0)


def test_poll_frames_a_scans_points_between_its_start_and_end(cart):
    cart.stream_waveforms(every=10)
    cart.start_scan()
    time.sleep(0.2)
    cart.stop_scan()
    events = [event for event in cart.poll() if not isinstance(event, flimcart.Status | flimcart.Cue)]
    assert (events[0].end, events[-1].end) == (None, "stopped")
    assert sum(isinstance(event, flimcart.Point) for event in events) == events[-1].points
    raw = next(event for event in events if isinstance(event, flimcart.Waveforms))
    assert raw.shots.shape == (cart.info.channels, 4, cart.info.record_samples)


def test_a_full_queue_drops_the_oldest_and_counts_them(emulator):
    with connect_ready(emulator, queue_size=16) as cart:
        cart.start_scan()
        time.sleep(0.4)
        scan = cart.stop_scan()
        indices = [point.index for point in cart.points()]
        assert indices == list(range(cart.losses.points_dropped, scan.points))
        assert 0 < len(indices) <= 16 < scan.points


def test_an_earlier_scans_points_are_never_passed_off_as_the_next_ones(cart):
    cart.start_scan()
    time.sleep(0.1)
    first = cart.stop_scan()
    second = cart.start_scan()
    assert next(cart.points()).scan == second.number == first.number + 1
    assert cart.losses.points_dropped == first.points


def test_on_a_noisy_line_commands_get_through_and_every_lost_point_is_counted(cart, emulator):
    emulator.call("corrupt", bit_flips_per_byte=5e-4)
    try:
        cart.start_scan()
        points = list(islice(cart.points(), 120))
        scan = cart.stop_scan()
        points += cart.points()
    finally:
        emulator.call("corrupt", bit_flips_per_byte=0)
    assert cart.losses.frames_damaged >= cart.losses.points_lost > 0
    assert len(points) + cart.losses.points_lost == scan.points


@pytest.mark.parametrize(
    "fire",
    [flimcart.Cart.capture_background, flimcart.Cart.start_scan, lambda cart: cart.sample("air", [3] * 3, 4)],
)
def test_a_stop_withdraws_a_command_that_still_waits_for_the_self_check(cart, emulator, monkeypatch, fire):
    stream = cart._stream
    waiting = threading.Event()
    handle = cart._stream.handle

    class Checking:
        def __eq__(self, state):
            if threading.current_thread().name.startswith("firing"):
                waiting.set()
            return state == "self_check"

    def handle_as_checking(message, host_ns):
        if not isinstance(message, flimcart.Status) and not getattr(message, "status", None):
            handle(message, host_ns)

    monkeypatch.setattr(stream, "handle", handle_as_checking)
    time.sleep(0.05)
    ready = stream.status
    stream.status = replace(stream.status, state=Checking())
    with ThreadPoolExecutor(thread_name_prefix="firing") as pool:
        fired = pool.submit(fire, cart)
        waiting.wait(5)
        cart.stop_scan()
        stream.status = ready
        with pytest.raises(flimcart.Refused, match="stopped before it began"):
            fired.result(20)


def test_a_stop_withdraws_a_start_whose_thread_has_yet_to_run(cart, emulator):
    start = cart.stoppable(cart.start_scan)
    fired = emulator.call("state")["shots_fired_in_all"]
    cart.stop_scan()
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(flimcart.Refused, match="stopped before it began"):
            pool.submit(start).result()
        assert emulator.call("state")["shots_fired_in_all"] == fired
        assert pool.submit(cart.start_scan).result().end is None


def test_a_resumed_scan_keeps_the_points_not_yet_taken(cart):
    cart.start_scan("specimen")
    first = cart.stop_scan()
    second = cart.start_scan(resume=True)
    assert (second.context, second.resumes) == ("specimen", first.number)
    total = first.points + cart.stop_scan().points
    assert (len(list(cart.points())), cart.losses.points_dropped) == (total, 0)


def test_mistakes_are_explained(cart, emulator, tmp_path):
    with pytest.raises(flimcart.CartBusy, match="another program"):
        flimcart.connect(emulator.url)
    with pytest.raises(flimcart.FlimcartError, match="surface, specimen, cavity"):
        cart.start_scan("floor")
    with pytest.raises(flimcart.FlimcartError, match="absent: No such file"):
        cart.upload_model(tmp_path / "absent")
    path = tmp_path / "model"
    path.write_bytes(b"not a model")
    with pytest.raises(flimcart.Refused, match=f"{path}: not a flimcart model"):
        cart.upload_model(path)
    os.truncate(path, 1 << 30)
    with pytest.raises(flimcart.FlimcartError, match="16 MiB"):
        cart.upload_model(path)
    cart.close()
    with pytest.raises(flimcart.LinkLost, match="connect again"):
        cart.new_case()


def test_files_are_uploaded_and_a_background_then_taken(cart, tmp_path):
    path = tmp_path / "calibration"
    path.write_bytes(parametric_calibration().to_bytes())
    cart.upload_calibration(path)
    cart.upload_model(DEMO_MODEL_PATH)
    assert cart.status.calibration_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert cart.status.background is None
    assert cart.capture_background() == cart.status.background


def test_a_cart_of_another_protocol_version_is_named_with_ours():
    line = Pty()

    def answer():
        wait_for(line.read)
        line.write(Frame(0, 0, b"a later format", VERSION + 1).encode())

    thread = threading.Thread(target=answer)
    thread.start()
    with pytest.raises(
        flimcart.VersionMismatch, match=f"protocol {VERSION + 1} and this SDK speaks {VERSION}"
    ):
        flimcart.connect(f"serial:{line.path}")
    thread.join()
    line.close()
