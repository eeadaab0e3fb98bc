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
from serial.tools import list_ports

from flimcart.client.transports import (
    DENIED_FIX,
    BulkTransport,
    SerialTransport,
    SocketTransport,
    Transport,
    cart_interface,
)
from flimcart.errors import AccessDenied, CartAbsent, FlimcartError, NoLibusb, SeveralCarts
from flimcart_protocol.usb_identity import USB_PRODUCT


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
        return SerialTransport(_serial_ports().get(serial, address) if serial else address)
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
    matches = [(cart, device) for cart, device in found if serial in (None, cart.serial)]
    if len(matches) > 1:
        raise SeveralCarts(f"{len(matches)} carts are plugged in ({listing}): connect to one by its URL")
    if matches and matches[0][0].serial:
        cart, device = matches[0]
        return SerialTransport(str(cart.port)) if device is None else BulkTransport(device, cart.url)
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
    ports = _serial_ports()
    try:
        devices = list(usb.core.find(find_all=True, custom_match=lambda d: cart_interface(d) is not None))
    except usb.core.NoBackendError:
        return [(FoundCart(serial, port), None) for serial, port in ports.items()], False
    named = [(_serial_number(device), device) for device in devices]
    found: list[tuple[FoundCart, Any | None]] = [
        (FoundCart(serial, ports.pop(serial, None)), device) for serial, device in named if serial
    ]
    # A cart that may not be asked for its name still shows it on its serial port.
    nameless = len(devices) - len(found) - len(ports)
    found += [(FoundCart(serial, port), None) for serial, port in ports.items()]
    return found + [(FoundCart(None, None), None)] * nameless, True


def _serial_number(device: Any) -> str | None:
    try:
        return str(device.serial_number)
    except (ValueError, NotImplementedError, usb.core.USBError):  # pyusb's ways to say "not permitted"
        return None
    finally:
        usb.util.dispose_resources(device)


def _serial_ports() -> dict[str, str]:
    return {port.serial_number: port.device for port in list_ports.comports() if port.product == USB_PRODUCT}
