"""Runs inside boot.py's guest: the real flimcartd, without privileges, and the real SDK over USB."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest
import serial
import usb.core

import flimcart
from flimcart.client.ports import discovery
from flimcart.client.service import Service
from flimcart_firmware import conformance
from flimcart_firmware.configuration.config import AcquisitionConfig, UsbConfig
from flimcart_firmware.drivers.v4l2 import V4l2Camera, V4l2Config
from flimcart_firmware.link import usb_gadget
from flimcart_protocol import codec, messages
from flimcart_protocol.framing import Deframer, Frame
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from support.live_cart import Events, wait_for

USB = UsbConfig(vendor_id=0x1234, product_id=0xABCD)
SHOT_RATE_HZ = 120  # the guest has one slow core for the emulator, the box and the host
CASE = []


def as_nobody(*groups):
    """It may read any file, because the checkout may lie in someone's home, and may write only its own."""
    capability = "+dac_read_search"
    membership = f"--groups={','.join(groups)}" if groups else "--clear-groups"
    user = ["--reuid=nobody", "--regid=nogroup", membership]
    return ["setpriv", *user, f"--inh-caps={capability}", f"--ambient-caps={capability}", sys.executable]


def connect(url=None):
    """To the one case of these checks, as a background takes long here."""
    return flimcart.connect(url, case=CASE[0])


def the_cart():
    found = wait_for(lambda: [cart for cart in flimcart.discover() if cart.port])
    subprocess.run(["udevadm", "settle"], check=True)
    return found[0]


def plug(plugged):
    """Cutting the port's power looks the same to both ends as pulling the cable."""
    Path("/sys/bus/usb/devices/1-0:1.0/usb1-port1/disable").write_text("0" if plugged else "1")


@pytest.fixture(scope="module", autouse=True)
def events():
    usb_gadget.create("nobody")
    wrapper = Path("/dev/shm/python")
    path = Path("/dev/shm/events.jsonl")
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(as_nobody("dialout"))} "$@"\n')
    wrapper.chmod(0o755)
    scenario = Scenario(
        usb=USB,
        camera=False,
        sweep="spiral",  # a hand may wander into blood, and these scans are too short to leave it
        shot_rate_hz=SHOT_RATE_HZ,
        controller_speed=3,
        acquisition=AcquisitionConfig(background_shots=120),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", str(wrapper))
        emulator = Emulator(scenario, path)
    with emulator:
        the_cart()
        with flimcart.connect() as cart:
            cart.capture_background()
            CASE.append(cart.status.case)
        emulator.call("place_probe", on_tissue=True)
        yield Events(path)
    assert wait_for(lambda: not flimcart.discover())
    usb_gadget.remove()
    assert not usb_gadget.GADGET.exists()


@pytest.fixture(params=["bulk", "serial"])
def url(request):
    return the_cart().url if request.param == "bulk" else f"serial:{the_cart().port}"


def test_discovery_finds_one_cart_with_the_configured_ids():
    assert flimcart.discover() == [flimcart.FoundCart("EMULATOR", "/dev/ttyACM0")]
    assert usb.core.find(idVendor=USB.vendor_id, idProduct=USB.product_id) is not None


def test_windows_is_told_to_use_winusb():
    device = usb.core.find(idVendor=USB.vendor_id)
    signature = bytes(device.ctrl_transfer(0x80, 6, 0x03EE, 0, 18))
    assert signature[2:16].decode("utf-16-le") == "MSFT100"
    assert b"\x00\x01WINUSB\0\0" in bytes(device.ctrl_transfer(0xC0, signature[16], 0, 4, 64))
    properties = bytes(device.ctrl_transfer(0xC1, signature[16], 0, 5, 255))
    assert "DeviceInterfaceGUID".encode("utf-16-le") in properties
    with pytest.raises(usb.core.USBError, match="Pipe error"):
        device.ctrl_transfer(0xC1, 0x99, 0, 0, 8)
    usb.util.dispose_resources(device)


def test_points_and_raw_waveforms_stream_without_loss(url):
    with connect(url) as cart:
        cart.stream_waveforms()
        cart.start_scan()
        seen = []
        while len(seen) < 130:
            seen += cart.poll(0.1)
        scan = cart.stop_scan()
        seen += cart.poll()
        for kind in (flimcart.Point, flimcart.Waveforms):
            assert [each.index for each in seen if isinstance(each, kind)] == list(range(scan.points))
        assert sum(bool(getattr(each, "label", None)) for each in seen) > 0.8 * scan.points
        assert cart.losses == flimcart.Losses(0, 0, 0, 0, 0)


def test_frames_of_exactly_whole_packets_pass_both_ways(url):
    with closing(discovery.open_transport(url)) as transport:
        deframer = Deframer()
        transfers = []

        def exchange(data, kind):
            # Unpadded and with no zero-length packet, as a careless host would send it.
            transport._out.write(data) if url.startswith("usb") else transport.write(data)
            deadline = time.monotonic() + 2
            while time.monotonic() < deadline:
                transfers.append(transport.read())
                for frame in deframer.feed(transfers[-1]):
                    if isinstance(codec.unpack(frame.payload), kind):
                        return frame
            pytest.fail(f"no {kind.__name__} for a frame of {len(data)} bytes")

        def command(message):
            return Frame(session, 0, codec.pack(message)).encode()

        session = 0
        session = exchange(command(messages.Hello(request=77)), messages.Welcome).session
        sent = set()
        received = set()
        for padding in (*range(385, 470), *range(895, 980)):
            ping = command(messages.Ping(host_ns=1, padding=b"x" * padding))
            pong = exchange(ping, messages.Pong)
            assert codec.unpack(pong.payload).padding == b"x" * padding
            sent.add(len(ping))
            received.add(len(pong.encode()))
        exchange(command(messages.Goodbye(request=1)), messages.Reply)
    assert {512, 1024} <= sent & received
    assert url.startswith("serial") or all(len(each) % 512 for each in transfers if each)


def test_a_model_is_uploaded(url):
    with connect(url) as cart:
        cart.upload_model(DEMO_MODEL_PATH)
        assert cart.status.no_calls is None


def test_one_host_at_a_time_across_both_interfaces():
    found = the_cart()
    for holder, others in (
        (found.url, [found.url, f"serial:{found.port}"]),
        (f"serial:{found.port}", [found.url]),
    ):
        with connect(holder):
            for other in others:
                with pytest.raises(flimcart.CartBusy):
                    flimcart.connect(other)


def test_the_service_channel_answers_while_a_program_has_the_bulk_interface():
    with connect(the_cart().url) as cart, Service() as service:
        assert (service.health().serial, service.health().state) == ("EMULATOR", "ready")
        assert any("a host connected" in line for line in service.log().lines)
        assert cart.connected


def test_a_modem_probe_and_dtr_changes_start_nothing(events):
    before = events.all()
    with serial.Serial(the_cart().port, 9600) as port:
        for _ in range(5):
            port.write(b"AT\r\nAT+GCAP\r")
            port.dtr = not port.dtr
            time.sleep(0.05)
    with connect() as cart:
        assert cart.status.state == "ready"
    assert events.all() == before


def test_a_host_that_stops_reading_is_cut_off_and_the_next_gets_nothing_stale(url, events):
    program = (
        f"import flimcart\ncart = flimcart.connect({url!r}, case={CASE[0]!r})\n"
        "cart.stream_waveforms()\ncart.start_scan()\n"
        "for point in cart.points(): point.index == 5 and print(flush=True)"
    )
    with subprocess.Popen([*as_nobody("dialout"), "-c", program], stdout=subprocess.PIPE) as host:
        assert host.stdout.readline()
        host.send_signal(signal.SIGSTOP)
        stopped_s = time.monotonic()
        time.sleep(1.5)
        host.kill()
    assert 0 < events.dark_after_ms(stopped_s) < 600
    with connect(url) as cart:
        assert cart.status.fault.cause == "host_lost"
        assert cart.status.scan.points > 10
        cart.reset_fault()
        assert not [event for event in cart.poll() if not isinstance(event, flimcart.Status)]


def test_an_unplug_stops_the_light_and_a_replug_reconnects_dark(url, events):
    with connect(url) as cart:
        cart.start_scan()
        list(islice(cart.points(), 5))
        # Someone else holds the old name, so the port comes back under another.
        old_port = flimcart.discover()[0].port
        keeper = os.open(old_port, os.O_RDONLY | os.O_NOCTTY)
        plug(False)
        unplugged_s = time.monotonic()
        with pytest.raises(flimcart.LinkLost):
            list(cart.points())
        time.sleep(1)
        plug(True)
        assert cart.wait_connected(20)
        assert the_cart().port != old_port
        os.close(keeper)
        assert 0 < events.dark_after_ms(unplugged_s) < 600
        assert (cart.reconnections, cart.status.fault.cause) == (1, "host_lost")
        cart.reset_fault()
        cart.start_scan()
        assert [point.index for point in islice(cart.points(), 5)] == list(range(5))


def test_a_user_outside_dialout_is_told_the_fix():
    the_cart()
    result = subprocess.run(
        [*as_nobody(), "-c", "import flimcart; flimcart.connect()"], capture_output=True, text=True
    )
    assert "AccessDenied" in result.stderr
    assert "dialout" in result.stderr


def test_a_killed_firmware_takes_the_gadget_down_and_brings_it_back(events):
    with connect() as cart:
        os.kill(events.firmware_pid, signal.SIGKILL)
        wait_for(lambda: not cart.connected)
        assert cart.wait_connected(60)
        assert cart.status.background is None


def test_the_v4l2_driver_conforms_on_the_kernels_test_camera():
    config = V4l2Config(device="/dev/video0", width=320, height=180, fps=10)
    with closing(V4l2Camera(config, time.monotonic_ns)) as camera:
        conformance.check_camera(camera, time.monotonic_ns)
        time.sleep(1)
        late = camera.read()
        assert time.monotonic_ns() - late.device_ns > 0.5e9  # a frame that waited keeps its own time
        assert sum(camera.read().dropped for _ in range(6)) > 0
    with closing(
        V4l2Camera(
            V4l2Config(device="/dev/video0", width=320, height=180, fps=60, pixel_format="MJPG"),
            time.monotonic_ns,
        )
    ) as camera:
        for _ in range(17):  # it has no MJPEG, and is read too slowly
            time.sleep(0.1)
            camera.read()
        assert "of 60 frames/s" in camera.notice
    with pytest.raises(OSError, match="video9"):
        V4l2Camera(V4l2Config(device="/dev/video9"), time.monotonic_ns).read()
