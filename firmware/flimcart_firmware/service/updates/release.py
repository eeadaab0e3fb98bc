"""Checks an unpacked bundle before it may start."""

import hashlib
import importlib
import importlib.metadata
import os
import pkgutil
import platform
import subprocess
from pathlib import Path

from flimcart_kernel import InputError

_CHECK_S = 300.0
_PACKAGES = ("flimcart_kernel", "flimcart_protocol", "flimcart_firmware")
_X86_ONLY = "flimcart_firmware.drivers.ni_scope"


def check_release(folder: Path) -> None:
    """Raise InputError unless it is whole, is for this CPU, and its own interpreter can load all of it."""
    try:
        machine = (folder / "built-for").read_text().strip()
        listed = [line.split("  ", 1) for line in (folder / "SHA256SUMS").read_text().splitlines()]
        if machine != platform.machine():
            raise InputError(f"the bundle is for {machine}, and this box is {platform.machine()}")
        for sha256, name in listed:
            with (folder / name).open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                    raise InputError(f"the bundle's {name} is damaged")
    except FileNotFoundError as error:
        raise InputError(f"the bundle lacks {os.path.relpath(error.filename, folder)}") from error
    command = [str(folder / "bin/flimcartd"), "--load-all"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=_CHECK_S, check=False)
    except subprocess.TimeoutExpired:
        raise InputError(f"the bundle did not load in {_CHECK_S:g} s") from None
    if result.returncode:
        said = result.stderr.strip().splitlines() or [f"it ended with status {result.returncode}"]
        raise InputError(f"the bundle does not load: {said[-1].removeprefix('flimcartd: ')}")


def load_all() -> None:
    """Imports every module, and so every library. That also compiles them, which the daemon may not."""
    importlib.metadata.version("flimcart")
    for name in _PACKAGES:
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if module.name != _X86_ONLY or platform.machine() == "x86_64":
                importlib.import_module(module.name)
    importlib.import_module("pint")  # for spcm, which itself loads only beside its native driver
