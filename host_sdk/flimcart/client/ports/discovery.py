"""Finds carts on USB, and turns a URL into an open transport.

usb:            the one cart that is plugged in: its bulk interface, or its serial port without libusb
usb:SERIAL      the same, for the cart with that serial number
serial:PORT     a serial port, such as /dev/ttyACM0, COM5 or the emulator's
tcp:HOST:PORT   the emulator's socket, from outside WSL2 or through an SSH tunnel
"""

from dataclasses import dataclass
from typing import Any

import usb.core
import usb.util

from flimcart.client.ports.serial_ports import cart_ports
from flimcart.client.ports.transports import (
    DENIED_FIX,
    BulkTransport,
    SerialTransport,
    SocketTransport,
    Transport,
    cart_interface,
)
from flimcart.errors import AccessDenied, CartAbsent, FlimcartError, NoLibusb, SeveralCarts


@dataclass(frozen=True)
class FoundCart:
    serial: str | None  # None when this user may not ask the device
    port: str | None  # its serial port, if the host made one

    @property
    def url(self) -> str:
        return f"usb:{self.serial or ''}"


def discover() -> list[FoundCart]:
    """Every cart on USB. Nothing is sent to any of them beyond a request for its serial number."""
    return [cart for cart, _ in _survey()[0]]


def open_transport(url: str, serial: str | None = None) -> Transport:
    """With `serial`, follow that cart to wherever it is now: its port can change name on a replug."""
    scheme, _, address = url.partition(":")
    if scheme == "usb":
        return _open_usb(serial or address or None)
    if scheme == "serial" and address:
        return SerialTransport((_take_port(cart_ports(), serial) if serial else None) or address)
    if scheme == "tcp":
        host, _, port = address.strip("/").rpartition(":")
        if host and port.isdecimal() and int(port) < 1 << 16:
            return SocketTransport(host.strip("[]"), int(port))
    raise FlimcartError(
        f"{url!r} is not a cart's URL: use usb:, usb:SERIAL, serial:PORT, tcp:HOST:PORT or replay:FILE"
    )


def _open_usb(serial: str | None) -> Transport:
    found, has_libusb = _survey()
    listing = ", ".join(cart.url if cart.serial else "one that this user may not open" for cart, _ in found)
    matches = [(cart, device) for cart, device in found if not serial or _same(serial, cart.serial)]
    if len(matches) > 1:
        raise SeveralCarts(f"{len(matches)} carts are plugged in ({listing}): connect to one by its URL")
    if matches and (matches[0][0].serial or matches[0][0].port):
        cart, device = matches[0]
        try:
            return SerialTransport(str(cart.port)) if device is None else BulkTransport(device, cart.url)
        except NotImplementedError:  # pyusb's way to say that Windows has given the interface no driver
            if cart.port:
                return SerialTransport(cart.port)
            raise CartAbsent(f"{cart.url} has no driver: replug it, or give it WinUSB") from None
    if any(cart.serial is None for cart, _ in found):
        raise AccessDenied(f"a cart is plugged in, but this user may not open it: {DENIED_FIX}")
    if found:
        raise CartAbsent(f"cart {serial} is not plugged in; found {listing}")
    if not has_libusb:
        raise NoLibusb(
            "no cart has a serial port here, and libusb is missing: install it (apt install libusb-1.0-0, "
            "brew install libusb, or libusb-1.0.dll on the PATH), or connect to serial:PORT"
        )
    raise CartAbsent("no cart on USB: check the cable, and that flimcartd runs on the box")


def _survey() -> tuple[list[tuple[FoundCart, Any | None]], bool]:
    """Each cart with its pyusb device, if that can be opened, and whether there is a libusb."""
    devices = []
    has_libusb = True
    try:
        devices = list(usb.core.find(find_all=True, custom_match=lambda d: cart_interface(d) is not None))
    except (usb.core.NoBackendError, usb.core.USBError):
        has_libusb = False
    ports = cart_ports([(device.idVendor, device.idProduct) for device in devices])
    named = [(_serial_number(device), device) for device in devices]
    found: list[tuple[FoundCart, Any | None]] = [
        (FoundCart(serial, _take_port(ports, serial)), device) for serial, device in named if serial
    ]
    if found:
        ports.pop("", None)  # one of those, most likely
    # A cart that may not be asked for its name still shows it on its serial port.
    nameless = len(devices) - len(found) - len(ports)
    found += [(FoundCart(serial or None, port), None) for serial, port in ports.items()]
    return found + [(FoundCart(None, None), None)] * nameless, has_libusb


def _serial_number(device: Any) -> str | None:
    try:
        return str(device.serial_number)
    except (ValueError, NotImplementedError, usb.core.USBError):  # pyusb's ways to say "not permitted"
        return None
    finally:
        usb.util.dispose_resources(device)


def _take_port(ports: dict[str, str], serial: str) -> str | None:
    return next((ports.pop(each) for each in list(ports) if _same(serial, each)), None)


def _same(serial: str, other: str | None) -> bool:
    return other is not None and serial.upper() == other.upper()
