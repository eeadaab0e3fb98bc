"""The composite USB gadget: a FunctionFS bulk interface, and a CDC-ACM serial port.

Root creates it once. The daemon, as its own user, then names it, describes the bulk interface and binds it.
"""

import os
import pwd
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from flimcart_firmware.configuration.config import UsbConfig
from flimcart_kernel import InputError
from flimcart_protocol.usb_identity import USB_INTERFACE, USB_PRODUCT

GADGET = Path("/sys/kernel/config/usb_gadget/flimcart")
FUNCTIONFS = Path("/run/flimcart-usb")
_CONTROLLERS = Path("/sys/class/udc")

_ENGLISH = 0x409
_INTERFACE_GUID = "{5c1f0a3e-7b64-4d0c-9e2b-46f1c8a4d7b3}"  # Windows programs open WinUSB devices by GUID
_FUNCTIONS = ("ffs.flimcart", "acm.flimcart")  # in this order, so that the bulk interface is number 0
_LINKS = ("os_desc/c.1", *(f"configs/c.1/{function}" for function in _FUNCTIONS))
_FOLDERS = ("strings/0x409", "configs/c.1", *(f"functions/{function}" for function in _FUNCTIONS))
_IDENTITY = ("idVendor", "idProduct", "strings/0x409/manufacturer", "strings/0x409/serialnumber")

# From linux/usb/functionfs.h
_DESCRIPTORS_MAGIC = 3
_STRINGS_MAGIC = 2
_HAS_FULL_SPEED = 1
_HAS_HIGH_SPEED = 2
_HAS_MS_OS = 8
_EVENT = struct.Struct("<BBHHHB3x")
_SETUP_EVENT = 4
_MS_COMPATIBLE_ID = 4
_MS_PROPERTY = 5
_MS_STRING = 1

# From the USB 2.0 specification, chapter 9
_INTERFACE = struct.Struct("<9B")
_ENDPOINT = struct.Struct("<4BHB")
_INTERFACE_TYPE = 4
_ENDPOINT_TYPE = 5
_BULK = 2
_ENDPOINT_ADDRESSES = (0x01, 0x82)  # from the host, and to it
_TO_THE_HOST = 0x80  # in a request's type
_FULL_SPEED_PACKET_BYTES = 64
_HIGH_SPEED_PACKET_BYTES = 512


class Endpoints(NamedTuple):
    from_host: Path
    to_host: Path
    serial_port: Path


def create(user: str) -> None:
    """Set the gadget up for `user`. It reads no config, so no mistake there can keep the box off USB."""
    if not GADGET.parent.is_dir():
        raise InputError(f"{GADGET.parent} is missing: run `modprobe libcomposite`")
    try:
        owner = pwd.getpwnam(user)
    except KeyError:
        raise InputError(f"there is no user {user}: run the bundle's install.sh") from None
    remove()
    for folder in ("", *_FOLDERS):
        (GADGET / folder).mkdir()
    attributes = {
        "bcdUSB": "0x0200",
        "bcdDevice": "0x0100",
        "max_speed": "high-speed",
        # The class that makes Windows load a driver for each function.
        "bDeviceClass": "0xEF",
        "bDeviceSubClass": "0x02",
        "bDeviceProtocol": "0x01",
        "strings/0x409/product": USB_PRODUCT,
        "configs/c.1/bmAttributes": "0xC0",  # self-powered
        "os_desc/b_vendor_code": "0x46",
        "os_desc/qw_sign": "MSFT100",
        "os_desc/use": "1",
    }
    for name, value in attributes.items():
        (GADGET / name).write_text(value, encoding="utf-8")
    for link, target in zip(_LINKS, _FOLDERS[1:], strict=True):
        (GADGET / link).symlink_to(GADGET / target)
    FUNCTIONFS.mkdir(parents=True)
    options = f"uid={owner.pw_uid},gid={owner.pw_gid},rmode=0700,fmode=0600"
    _run("mount", "-t", "functionfs", "-o", options, "flimcart", str(FUNCTIONFS))
    for name in ("UDC", *_IDENTITY):
        os.chown(GADGET / name, owner.pw_uid, owner.pw_gid)


def remove() -> None:
    if FUNCTIONFS.is_mount():
        _run("umount", str(FUNCTIONFS))
    for link in _LINKS:
        (GADGET / link).unlink(missing_ok=True)
    for folder in (*(GADGET / name for name in _FOLDERS), GADGET, FUNCTIONFS):
        with suppress(FileNotFoundError):
            folder.rmdir()


def bind(config: UsbConfig, serial: str) -> Endpoints:
    """Put the gadget on the bus. The host sees the cart from now until this process exits."""
    if not (FUNCTIONFS / "ep0").exists():
        raise InputError("the USB gadget is not set up: run `systemctl start flimcart-gadget`")
    controllers = sorted(path.name for path in _CONTROLLERS.glob("*"))
    if not controllers:
        raise InputError("this board has no USB device controller: put its port in peripheral mode")
    chosen = [name for name in controllers if config.controller in (None, name)]
    chosen = chosen or controllers
    if len(chosen) != 1:
        raise InputError(f"usb.controller must be one of {', '.join(controllers)}")
    identity = (f"{config.vendor_id:#06x}", f"{config.product_id:#06x}", config.manufacturer, serial)
    for name, value in zip(_IDENTITY, identity, strict=True):
        if (GADGET / name).read_text(encoding="utf-8").strip() != value:
            (GADGET / name).write_text(value, encoding="utf-8")
    control = os.open(FUNCTIONFS / "ep0", os.O_RDWR)
    os.write(control, _descriptors())
    os.write(control, _strings())
    threading.Thread(target=_stall_requests, args=(control,), name="USB control", daemon=True).start()
    (GADGET / "UDC").write_text(chosen[0])
    port = int((GADGET / "functions" / _FUNCTIONS[1] / "port_num").read_text())
    return Endpoints(FUNCTIONFS / "ep1", FUNCTIONFS / "ep2", Path(f"/dev/ttyGS{port}"))


def _descriptors() -> bytes:
    """The bulk interface at both speeds, and what makes Windows give it the WinUSB driver."""
    at_each_speed = 1 + len(_ENDPOINT_ADDRESSES)
    for_windows = (
        _windows_descriptor(_MS_COMPATIBLE_ID, struct.pack("<BB8s8s6x", 0, 1, b"WINUSB", b"")),
        _windows_descriptor(_MS_PROPERTY, _windows_property("DeviceInterfaceGUID", _INTERFACE_GUID)),
    )
    body = struct.pack("<3I", at_each_speed, at_each_speed, len(for_windows))
    body += _interface(_FULL_SPEED_PACKET_BYTES)
    body += _interface(_HIGH_SPEED_PACKET_BYTES)
    body += b"".join(for_windows)
    flags = _HAS_FULL_SPEED | _HAS_HIGH_SPEED | _HAS_MS_OS
    header = struct.Struct("<3I")
    return header.pack(_DESCRIPTORS_MAGIC, header.size + len(body), flags) + body


def _interface(packet_bytes: int) -> bytes:
    """Interface 0, with the first string as its name, and its two endpoints."""
    endpoints = len(_ENDPOINT_ADDRESSES)
    descriptors = _INTERFACE.pack(_INTERFACE.size, _INTERFACE_TYPE, 0, 0, endpoints, *USB_INTERFACE, 1)
    for address in _ENDPOINT_ADDRESSES:
        descriptors += _ENDPOINT.pack(_ENDPOINT.size, _ENDPOINT_TYPE, address, _BULK, packet_bytes, 0)
    return descriptors


def _windows_descriptor(index: int, body: bytes) -> bytes:
    header = struct.Struct("<BIHHH")  # interface, length, version, index, count
    return header.pack(0, header.size + len(body), 1, index, 1) + body


def _windows_property(name: str, value: str) -> bytes:
    """The kernel widens both strings to UTF-16."""
    name_bytes = f"{name}\0".encode("ascii")
    value_bytes = f"{value}\0".encode("ascii")
    fields = struct.pack("<IH", _MS_STRING, len(name_bytes)) + name_bytes
    fields += struct.pack("<I", len(value_bytes)) + value_bytes
    length = struct.Struct("<I")
    return length.pack(length.size + len(fields)) + fields


def _strings() -> bytes:
    body = struct.pack("<H", _ENGLISH) + f"{USB_PRODUCT} bulk\0".encode()
    header = struct.Struct("<4I")  # magic, length, strings, languages
    return header.pack(_STRINGS_MAGIC, header.size + len(body), 1, 1) + body


def _stall_requests(control: int) -> None:
    """The interface has no control requests. I/O against a request's direction refuses it."""
    while True:
        with suppress(OSError):
            request_type, *_, event = _EVENT.unpack(os.read(control, _EVENT.size))
            if event == _SETUP_EVENT and request_type & _TO_THE_HOST:
                os.read(control, 0)
            elif event == _SETUP_EVENT:
                os.write(control, b"")


def _run(*command: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise InputError(f"`{' '.join(command)}` failed: {' '.join(result.stderr.split())}")
