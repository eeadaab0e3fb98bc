"""Discovery against what pyserial 3.5 and pyusb do on Windows, as their source has it."""

import ctypes
import sys
from types import SimpleNamespace

import pytest
import serial
import usb.core
import usb.util
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

import flimcart
from flimcart.client.ports import discovery, transports
from flimcart_protocol.usb_identity import USB_INTERFACE, USB_PRODUCT


def port(name, ids=(None, None), serial_number=None):
    """No product, a driver's description, and the serial number in capitals."""
    info = ListPortInfo(name, skip_link_detection=True)
    (info.vid, info.pid) = ids
    info.serial_number = serial_number
    info.description = f"USB Serial Device ({name})"
    info.manufacturer = "Microsoft"
    return info


class Cart(list):
    idVendor = 0x1234
    idProduct = 0x5678
    serial_number = "cart-7"

    def __init__(self):
        names = "bInterfaceClass", "bInterfaceSubClass", "bInterfaceProtocol"
        super().__init__([[SimpleNamespace(**dict(zip(names, USB_INTERFACE, strict=True)))]])


class Unreadable:
    def __iter__(self):
        raise usb.core.USBError("Entity not found", -5, 2)


@pytest.fixture
def windows(monkeypatch):
    def plug(ports, devices=None, names=None):
        def find(find_all, custom_match):
            if devices is None:
                raise usb.core.NoBackendError("No backend available")
            return filter(custom_match, devices)

        def locate(node, device, flags):
            node._obj.value = list(names).index(device) if device in names else 0
            return 0 if device in names else 0x0D  # CR_NO_SUCH_DEVNODE

        def read(node, key, kind, buffer, size, flags):
            text = f"{list(names.values())[node.value]}\0".encode("utf-16-le")
            buffer.raw = text
            size._obj.value = len(text)
            return 0

        if names:
            manager = SimpleNamespace(CM_Locate_DevNodeW=locate, CM_Get_DevNode_PropertyW=read)
            monkeypatch.setattr(ctypes, "windll", SimpleNamespace(cfgmgr32=manager), raising=False)
        monkeypatch.setattr(sys, "platform", "win32")
        monkeypatch.setattr(usb.core, "find", find)
        monkeypatch.setattr(usb.util, "dispose_resources", lambda device: None)
        monkeypatch.setattr(list_ports, "comports", lambda: [port("COM1"), port("COM3", (3, 4), "M"), *ports])
        monkeypatch.setattr(discovery, "SerialTransport", lambda name: name)

    return plug


def test_without_libusb_a_cart_is_known_by_the_name_that_it_gave_windows(windows):
    names = {r"USB\VID_1234&PID_5678\CART-7": USB_PRODUCT, r"USB\VID_1209&PID_0001\X": "Someone's prototype"}
    windows([port("COM5", (0x1234, 0x5678), "CART-7"), port("COM6", (0x1209, 1), "X")], names=names)
    assert flimcart.discover() == [flimcart.FoundCart("CART-7", "COM5")]
    assert discovery.open_transport("usb:cart-7") == "COM5"
    assert discovery.open_transport("serial:COM4", "cart-7") == "COM5"


def test_with_no_name_or_serial_number_the_shipped_ids_still_find_it(windows):
    windows([port("COM5", (0x1209, 1), "")])
    assert discovery.open_transport("usb:") == "COM5"


def test_an_unreadable_device_and_a_missing_driver_do_not_keep_the_host_from_its_cart(windows, monkeypatch):
    def claim(*_):
        raise NotImplementedError("Operation not supported or unimplemented on this platform")

    windows([port("COM5", (0x1234, 0x5678), "CART-7")], [Unreadable(), Cart()])
    monkeypatch.setattr(usb.util, "claim_interface", claim)
    assert flimcart.discover() == [flimcart.FoundCart("cart-7", "COM5")]
    assert discovery.open_transport("usb:") == "COM5"


def test_a_port_in_use_is_called_busy(monkeypatch):
    def refuse(name, *_, **__):
        raise serial.SerialException(
            f"could not open port {name!r}: PermissionError(13, 'Access is denied.')"
        )

    monkeypatch.setattr(serial, "Serial", refuse)
    with pytest.raises(flimcart.CartBusy):
        transports.SerialTransport("COM5")
