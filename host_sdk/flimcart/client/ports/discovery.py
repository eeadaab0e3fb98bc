"""Finds carts on USB, and turns a URL into an open transport.

usb:            the one cart that is plugged in: its bulk interface, or its serial port without libusb
usb:SERIAL      the same, for the cart with that serial number
serial:PORT     a serial port, such as /dev/ttyACM0, COM5 or the emulator's
tcp:HOST:PORT   the emulator's socket, from outside WSL2 or through an SSH tunnel
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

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

_HIGHEST_TCP_PORT = 65535


@dataclass(frozen=True)
class FoundCart:
    """A cart on USB, as `discover` lists it."""

    serial: str | None  # None when this user may not ask the device
    port: str | None  # its serial port, if the host made one

    @property
    def url(self) -> str:
        """What to give to `connect`."""
        return f"usb:{self.serial or ''}"


class _Survey(NamedTuple):
    carts: list[tuple[FoundCart, Any | None]]  # each with its pyusb device, if that can be opened
    has_libusb: bool


def discover() -> list[FoundCart]:
    """Every cart on USB. Nothing is sent to any of them beyond a request for its serial number."""
    return [cart for cart, _ in _survey().carts]


def open_transport(url: str, serial: str | None = None) -> Transport:
    """Open the cart at a live URL.

    With `serial`, follow that cart to wherever it is now: its port can change name on a replug.
    """
    scheme, _, address = url.partition(":")
    if scheme == "usb":
        return _open_usb(serial or address or None)
    if scheme == "serial" and address:
        present_port = _take_port(cart_ports(), serial) if serial else None
        return SerialTransport(present_port or address)
    if scheme == "tcp":
        host, _, port = address.strip("/").rpartition(":")
        if host and port.isdecimal() and int(port) <= _HIGHEST_TCP_PORT:
            return SocketTransport(host.strip("[]"), int(port))
    raise FlimcartError(
        f"{url!r} is not a cart's URL: use usb:, usb:SERIAL, serial:PORT, tcp:HOST:PORT or replay:FILE"
    )


def _open_usb(serial: str | None) -> Transport:
    found, has_libusb = _survey()
    listing = ", ".join(cart.url if cart.serial else "one that this user may not open" for cart, _ in found)
    matches = [(cart, device) for cart, device in found if not serial or _same_serial(serial, cart.serial)]
    if len(matches) > 1:
        raise SeveralCarts(f"{len(matches)} carts are plugged in ({listing}): connect to one by its URL")
    for cart, device in matches:
        if cart.serial or cart.port:
            return _open_found(cart, device)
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


def _open_found(cart: FoundCart, device: Any | None) -> Transport:
    """Its bulk interface where that can be used, and otherwise its serial port."""
    if device is None:
        return SerialTransport(str(cart.port))
    try:
        return BulkTransport(device, cart.url)
    except NotImplementedError:  # pyusb's way to say that Windows has given the interface no driver
        if cart.port:
            return SerialTransport(cart.port)
        raise CartAbsent(f"{cart.url} has no driver: replug it, or give it WinUSB") from None


def _survey() -> _Survey:
    """Join the carts that libusb sees to those that have a serial port, so that each is listed once."""
    devices = []
    has_libusb = True
    try:
        devices = list(usb.core.find(find_all=True, custom_match=lambda d: cart_interface(d) is not None))
    except (usb.core.NoBackendError, usb.core.USBError):
        has_libusb = False
    ports = cart_ports([(device.idVendor, device.idProduct) for device in devices])
    carts: list[tuple[FoundCart, Any | None]] = []
    for device in devices:
        serial = _serial_number(device)
        if serial:
            carts.append((FoundCart(serial, _take_port(ports, serial)), device))
    if carts:
        ports.pop("", None)  # a port with no serial number is most likely one of theirs
    # A cart that may not be asked for its name still shows it on its serial port.
    for serial, port in ports.items():
        carts.append((FoundCart(serial or None, port), None))
    while len(carts) < len(devices):
        carts.append((FoundCart(None, None), None))
    return _Survey(carts, has_libusb)


def _serial_number(device: Any) -> str | None:
    try:
        return str(device.serial_number)
    except (ValueError, NotImplementedError, usb.core.USBError):  # pyusb's ways to say "not permitted"
        return None
    finally:
        usb.util.dispose_resources(device)


def _take_port(ports: dict[str, str], serial: str) -> str | None:
    """Remove that cart's port from `ports`, and return it."""
    for each in ports:
        if _same_serial(serial, each):
            return ports.pop(each)
    return None


def _same_serial(serial: str, other: str | None) -> bool:
    return other is not None and serial.upper() == other.upper()
