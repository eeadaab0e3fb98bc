"""Looks for what usually keeps a host from its cart, and says how to fix it. It sends a cart no command."""

import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import usb.backend.libusb1

from flimcart.client.ports.discovery import FoundCart, discover
from flimcart_protocol.framing import VERSION

UDEV_RULE_PATH = "/etc/udev/rules.d/70-flimcart-host.rules"
_UDEV_ACTION = 'GROUP="dialout", MODE="0660", ENV{ID_MM_DEVICE_IGNORE}="1"'
UDEV_RULES = (
    f'SUBSYSTEM=="usb", ATTR{{product}}=="FLIm cart", {_UDEV_ACTION}',
    f'SUBSYSTEM=="tty", ATTRS{{product}}=="FLIm cart", {_UDEV_ACTION}',
)
_RULE_FIX = (
    "printf '%s\\n' " + " ".join(f"'{rule}'" for rule in UDEV_RULES) + f" | sudo tee {UDEV_RULE_PATH}"
    "\nsudo udevadm control --reload, and replug the cart"
)
_OPENCV_PACKAGES = (
    "opencv-python",
    "opencv-python-headless",
    "opencv-contrib-python",
    "opencv-contrib-python-headless",
)
_OUR_PACKAGES = ("flimcart", "flimcart-sdk")
_IMPORT_S = 60
_ROOT = Path("/")


class Finding(NamedTuple):
    subject: str
    found: str
    fix: str | None = None  # None if nothing is wrong


def run(more: Sequence[Finding] = ()) -> int:
    """Print this module's findings and any `more`. Returns the exit status: 1 if anything needs a fix."""
    findings = [*examine(), *more]
    for subject, found, fix in findings:
        print(f"{'FIX' if fix else 'ok':4}{subject:14}{found}")
        for line in (fix or "").splitlines():
            print(f"{'':18}{line}")
    return 1 if any(finding.fix for finding in findings) else 0


def examine() -> list[Finding]:
    carts = discover()
    findings = [_versions(), _flimcart(), _opencv(), _libusb(), _permissions(carts)]
    if sys.platform == "linux":
        findings.append(_modem_manager())
    return findings


def _installed(names: Sequence[str]) -> dict[str, str]:
    """The version of each of these packages that is installed."""
    versions = {}
    for name in names:
        try:
            versions[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return versions


def _listed(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _versions() -> Finding:
    versions = _installed(("numpy", "msgpack", "cobs", "pyserial", "pyusb", "serial"))
    found = f"Python {platform.python_version()}, protocol {VERSION}, {_listed(versions)}"
    fix = None
    if "serial" in versions:  # an unrelated package, whose files overwrite pyserial's
        fix = "pip uninstall -y serial pyserial && pip install pyserial"
    elif versions.get("numpy", "2").startswith("1."):
        fix = "pip install --upgrade numpy"
    return Finding("versions", found, fix)


def _flimcart() -> Finding:
    versions = _installed(_OUR_PACKAGES)
    fix = None
    if len(versions) > 1:
        fix = "Both hold the same files: pip uninstall -y flimcart flimcart-sdk, then install one of them"
    return Finding("flimcart", f"{_listed(versions) or 'not installed'}, at {Path(__file__).parents[1]}", fix)


def _opencv() -> Finding:
    versions = _installed(_OPENCV_PACKAGES)
    found = _listed(versions)
    reinstall = f"pip uninstall -y {' '.join(versions)} && pip install opencv-python"
    if len(versions) > 1:
        return Finding("OpenCV", f"{found} overwrite each other's files", reinstall)
    # In a process of its own, as a broken one can crash or hang. A pipe could outlast the time limit.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            command = [sys.executable, "-c", "import cv2"]
            if not subprocess.call(command, stdout=output, stderr=output, timeout=_IMPORT_S):
                return Finding("OpenCV", found or "installed without pip")
        except subprocess.TimeoutExpired:
            return Finding("OpenCV", f"it did not load in {_IMPORT_S} s", reinstall)
        output.seek(0)
        cause = output.read().strip().rpartition("\n")[2] or "it crashes on import"
    if "libGL" in cause or "libg" in cause:
        return Finding("OpenCV", cause, "sudo apt install libgl1 libglib2.0-0")
    return Finding("OpenCV", cause, reinstall if versions else "pip install opencv-python")


def _libusb() -> Finding:
    if usb.backend.libusb1.get_backend():
        return Finding("libusb", "loaded")
    fixes = {"linux": "sudo apt install libusb-1.0-0", "darwin": "brew install libusb"}
    fix = fixes.get(sys.platform, "put libusb-1.0.dll, from libusb.info, on the PATH")
    return Finding("libusb", "missing or unusable, so only the cart's serial port can be used", fix)


def _permissions(carts: Sequence[FoundCart]) -> Finding:
    if sys.platform == "linux":
        denied = any(_is_forbidden(cart) for cart in carts)
        fix = "sudo usermod -aG dialout $USER, and log in again"
        if not _has_udev_rule():
            fix += f"\n{_RULE_FIX}"
    else:
        denied = any(not cart.serial and not cart.port for cart in carts)
        fix = "close the program that has it open"
    if denied:
        return Finding("permissions", "a cart is plugged in, and this user may not open it", fix)
    names = ", ".join(cart.url for cart in carts)
    return Finding("permissions", f"this user may open {names}" if carts else "not tried: no cart is on USB")


def _is_forbidden(cart: FoundCart) -> bool:
    """Whether Linux keeps this user from the cart's USB device, or from its serial port."""
    if not cart.serial:
        return True
    return cart.port is not None and not os.access(cart.port, os.R_OK | os.W_OK)


def _modem_manager() -> Finding:
    names = []
    for path in _ROOT.glob("proc/[0-9]*/comm"):
        try:
            names.append(path.read_bytes().strip())
        except OSError:  # that process has just ended
            continue
    if b"ModemManager" not in names:
        return Finding("ModemManager", "not running")
    if _has_udev_rule():
        return Finding("ModemManager", "running, and told to leave carts alone")
    return Finding(
        "ModemManager", "running: it holds a new cart's port for a while, to send it AT", _RULE_FIX
    )


def _has_udev_rule() -> bool:
    folders = ("etc", "run", "usr/lib", "lib")
    return any(any((_ROOT / folder / "udev/rules.d").glob("*flimcart-host.rules")) for folder in folders)
