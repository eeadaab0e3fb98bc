"""The byte pipes to a cart: a serial port, the bulk USB interface, or an emulator's socket."""

import errno
import os
import select
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import serial
import usb.core
import usb.util

from flimcart.client.ports.tty_drain import drain
from flimcart.errors import AccessDenied, CartAbsent, CartBusy, FlimcartError
from flimcart_protocol.framing import end_usb_transfer
from flimcart_protocol.usb_identity import USB_INTERFACE

READ_TIMEOUT_S = 0.05
_WRITE_TIMEOUT_S = 1.0
_BAUD = 115200  # pyserial needs one, and USB ignores it
_SOCKET_READ_BYTES = 1 << 16
_BULK_READ_BYTES = 16384  # a multiple of every packet size, or a read can overflow
_WINDOWS_BUFFER_BYTES = 1 << 20  # pyserial asks for 4 kB there, which raw shots fill in 4 ms

DENIED_FIX = (
    "on Linux, install the udev rule in docs/integrator.md and join the dialout group; "
    "on Windows, close the program that has it open"
)


class Transport(Protocol):
    """`read` and `write` raise OSError once the cart is gone."""

    def read(self) -> bytes:
        """Whatever has arrived, or nothing after READ_TIMEOUT_S."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


@contextmanager
def _opening(name: str) -> Iterator[None]:
    """Turn an OSError from opening `name` into the SDK's error for its cause."""
    try:
        yield
    except OSError as error:
        raise _explain(name, error) from error


def _explain(name: str, error: OSError) -> FlimcartError:
    # On Windows pyserial gives only the text of the error underneath, and a port in use is "denied".
    in_use_on_windows = error.errno is None and "PermissionError" in str(error)
    if error.errno in (errno.EBUSY, errno.EAGAIN) or in_use_on_windows:
        return CartBusy(f"{name} is open in another program: close that program")
    if error.errno in (errno.EACCES, errno.EPERM):
        return AccessDenied(f"no permission to open {name}: {DENIED_FIX}")
    return CartAbsent(f"no cart at {name} ({error.strerror or error}): check the cable and the address")


class SerialTransport:
    def __init__(self, port: str) -> None:
        with _opening(port):
            # Without the lock, two readers would each get half of the bytes.
            self._port = serial.Serial(
                port, _BAUD, timeout=READ_TIMEOUT_S, write_timeout=_WRITE_TIMEOUT_S, exclusive=True
            )
        if hasattr(self._port, "set_buffer_size"):
            self._port.set_buffer_size(rx_size=_WINDOWS_BUFFER_BYTES)

    def read(self) -> bytes:
        if os.name == "posix":
            return drain(self._port.fileno(), READ_TIMEOUT_S)
        first: bytes = self._port.read(1)
        if not first:
            return b""
        rest: bytes = self._port.read(self._port.in_waiting)
        return first + rest

    def write(self, data: bytes) -> None:
        self._port.write(data)

    def close(self) -> None:
        self._port.close()


class SocketTransport:
    def __init__(self, host: str, port: int) -> None:
        with _opening(f"{host}:{port}"):
            self._socket = socket.create_connection((host, port), _WRITE_TIMEOUT_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def read(self) -> bytes:
        readable, _, _ = select.select([self._socket], [], [], READ_TIMEOUT_S)
        if not readable:
            return b""
        data = self._socket.recv(_SOCKET_READ_BYTES)
        if not data:
            raise ConnectionResetError("the other end hung up")
        return data

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


def cart_interface(device: Any) -> Any | None:
    """The cart's bulk interface in a pyusb device's descriptors, if it is one."""
    # Windows refuses the descriptors of some hubs and sleeping devices, and no cart is among those.
    with suppress(usb.core.USBError, NotImplementedError):
        for configuration in device:
            for found in configuration:
                kind = (found.bInterfaceClass, found.bInterfaceSubClass, found.bInterfaceProtocol)
                if kind == USB_INTERFACE:
                    return found
    return None


class BulkTransport:
    def __init__(self, device: Any, name: str) -> None:
        self._device = device
        interface: Any = cart_interface(device)
        # No set_configuration(): it fails while the host's serial driver holds the other interface.
        with _opening(name):
            try:
                usb.util.claim_interface(device, interface)
            except (OSError, NotImplementedError):
                self.close()
                raise
        by_direction = {usb.util.endpoint_direction(end.bEndpointAddress): end for end in interface}
        self._in = by_direction[usb.util.ENDPOINT_IN]
        self._out = by_direction[usb.util.ENDPOINT_OUT]

    def read(self) -> bytes:
        try:
            return bytes(self._in.read(_BULK_READ_BYTES, round(READ_TIMEOUT_S * 1000)))
        except usb.core.USBTimeoutError:
            return b""

    def write(self, data: bytes) -> None:
        self._out.write(end_usb_transfer(data), round(_WRITE_TIMEOUT_S * 1000))

    def close(self) -> None:
        usb.util.dispose_resources(self._device)
