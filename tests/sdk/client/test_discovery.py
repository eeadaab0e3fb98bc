"""The real bus is covered by `make test-usb`. Here pyusb's and pyserial's listings are replaced."""

import errno
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import usb.core
from serial.tools import list_ports

import flimcart
from flimcart.client.ports import discovery, transports
from flimcart_protocol.usb_identity import USB_PRODUCT


class Device:
    idVendor = 0x1234
    idProduct = 0x5678

    def __init__(self, serial):
        self._serial = serial

    @property
    def serial_number(self):
        if self._serial is None:
            raise ValueError("The device has no langid")
        return self._serial


@pytest.fixture
def bus(monkeypatch):
    def plug(devices=(), ports=(), libusb=True):
        def find(**_):
            if not libusb:
                raise usb.core.NoBackendError("No backend available")
            return [Device(serial) for serial in devices]

        listing = [SimpleNamespace(serial_number=s, device=f"/dev/{s}", product=USB_PRODUCT) for s in ports]
        listing.append(SimpleNamespace(serial_number="M", device="/dev/modem", product="Modem"))
        monkeypatch.setattr(usb.core, "find", find)
        monkeypatch.setattr(usb.util, "dispose_resources", lambda device: None)
        monkeypatch.setattr(list_ports, "comports", lambda: listing)
        monkeypatch.setattr(discovery, "BulkTransport", lambda device, name: ("bulk", device.serial_number))
        monkeypatch.setattr(discovery, "SerialTransport", lambda port: ("serial", port))

    return plug


@pytest.mark.parametrize(
    ("plugged", "url", "opened"),
    [
        ({"devices": ["A"], "ports": ["A"]}, "usb:", ("bulk", "A")),
        ({"devices": ["A", "B"], "ports": ["A", "B"]}, "usb:B", ("bulk", "B")),
        ({"ports": ["A"], "libusb": False}, "usb:", ("serial", "/dev/A")),
        ({"devices": [None], "ports": ["A"]}, "usb:", ("serial", "/dev/A")),
    ],
)
def test_the_named_or_only_cart_is_opened(bus, plugged, url, opened):
    bus(**plugged)
    assert discovery.open_transport(url) == opened


@pytest.mark.parametrize(
    ("plugged", "url", "error", "words"),
    [
        ({}, None, flimcart.CartAbsent, "check the cable"),
        ({"devices": ["A", "B"]}, None, flimcart.SeveralCarts, "usb:A, usb:B"),
        ({"devices": ["A", None]}, None, flimcart.SeveralCarts, "may not open"),
        ({"devices": ["A"]}, "usb:B", flimcart.CartAbsent, "B is not plugged in; found usb:A"),
        ({"devices": [None]}, None, flimcart.AccessDenied, "udev rule"),
        ({"libusb": False}, None, flimcart.NoLibusb, "apt install libusb-1.0-0"),
        ({}, "/dev/ttyACM0", flimcart.FlimcartError, "serial:PORT"),
    ],
)
def test_each_failure_has_its_own_error_and_fix(bus, plugged, url, error, words):
    bus(**plugged)
    with pytest.raises(error, match=words):
        flimcart.connect(url)


def test_discovery_lists_each_cart_once(bus):
    bus(devices=["A", "B"], ports=["B"])
    assert flimcart.discover() == [flimcart.FoundCart("A", None), flimcart.FoundCart("B", "/dev/B")]


def test_a_reconnection_follows_the_serial_number_to_its_new_port(bus):
    bus(ports=["A", "B"])
    assert discovery.open_transport("serial:/dev/old", "B") == ("serial", "/dev/B")


def test_a_serial_port_that_is_absent_taken_or_forbidden(tmp_path, monkeypatch):
    with pytest.raises(flimcart.CartAbsent, match="nothing-here"):
        flimcart.connect(f"serial:{tmp_path}/nothing-here")
    near, far = os.openpty()
    holder = transports.SerialTransport(os.ttyname(far))
    with pytest.raises(flimcart.CartBusy, match="another program"):
        flimcart.connect(f"serial:{os.ttyname(far)}")
    holder.close()
    with pytest.raises(flimcart.CartAbsent, match="nothing answered"):
        flimcart.connect(f"serial:{os.ttyname(far)}", timeout_s=0.1)
    os.close(near)
    os.close(far)

    def forbid(*_):
        raise PermissionError(errno.EACCES, "Permission denied")

    with monkeypatch.context() as patch, pytest.raises(flimcart.AccessDenied, match="dialout"):
        patch.setattr(os, "open", forbid)
        flimcart.connect(f"serial:{tmp_path}/port")


def test_importing_the_sdk_does_not_load_opencv():
    code = (
        "import sys, flimcart; assert 'cv2' not in sys.modules; flimcart.Overlay; assert 'cv2' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
