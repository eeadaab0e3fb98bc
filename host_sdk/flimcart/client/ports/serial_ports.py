"""Which of the host's serial ports belong to carts."""

import ctypes
import sys
import uuid
from collections.abc import Collection
from typing import Any

from serial.tools import list_ports

from flimcart_protocol.usb_identity import USB_PRODUCT

UsbIds = tuple[int, int]  # vendor and product

_SHIPPED_IDS = (0x1209, 0x0001)  # in the box's sample config
_MAX_NAME_BYTES = 512
# DEVPKEY_Device_BusReportedDeviceDesc, from devpkey.h
_REPORTED_NAME = uuid.UUID("540b947e-8b40-45bc-a8a2-6a0b894cbda2").bytes_le + (4).to_bytes(4, "little")


def cart_ports(known_ids: Collection[UsbIds] = ()) -> dict[str, str]:
    """Each cart's port by its serial number, which Windows gives in capitals, and may not give at all.

    Where the host cannot tell a device's name, its IDs decide: `known_ids` are those of carts on the bus.
    """
    carts_ids = (*known_ids, _SHIPPED_IDS)
    ports = {}
    for port in list_ports.comports():
        name = port.product or _reported_name(port)
        if name == USB_PRODUCT or (name is None and (port.vid, port.pid) in carts_ids):
            ports[port.serial_number or ""] = port.device
    return ports


def _reported_name(port: Any) -> str | None:
    """pyserial gives no product on Windows, so ask Windows what the port's USB device calls itself."""
    if sys.platform != "win32" or not hasattr(ctypes, "windll") or not (port.vid and port.serial_number):
        return None
    manager = ctypes.windll.cfgmgr32
    node = ctypes.c_uint32()
    kind = ctypes.c_uint32()
    name = ctypes.create_string_buffer(_MAX_NAME_BYTES)
    size = ctypes.c_uint32(len(name))
    device = f"USB\\VID_{port.vid:04X}&PID_{port.pid:04X}\\{port.serial_number}"
    # Each call returns 0 if it succeeds.
    if manager.CM_Locate_DevNodeW(ctypes.byref(node), device, 0):
        return None
    if manager.CM_Get_DevNode_PropertyW(
        node, _REPORTED_NAME, ctypes.byref(kind), name, ctypes.byref(size), 0
    ):
        return None
    return name.raw[: size.value].decode("utf-16-le", "replace").rstrip("\0")
