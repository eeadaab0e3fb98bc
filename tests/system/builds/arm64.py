"""Debian's arm64 Python, unpacked into build/, to cross-compile against and to run under qemu-aarch64."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3] / "build" / "arm64"
VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def unpack_python() -> Path:
    """It keeps package lists of its own, so it needs no root and changes nothing outside build/."""
    if not (ROOT / "unpacked").exists():
        shutil.rmtree(ROOT, ignore_errors=True)
        apt = ROOT / "apt"
        for folder in ("lists/partial", "archives/partial"):
            (apt / folder).mkdir(parents=True)
        (apt / "status").touch()
        options = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "APT::Sandbox::User": "root",
            "Dir::State": apt,
            "Dir::State::status": apt / "status",
            "Dir::Cache": apt,
        }
        command = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in options.items())]
        packages = [f"python{VERSION}", f"libpython{VERSION}-dev", "libstdc++6"]
        subprocess.run([*command, "update"], check=True)
        subprocess.run(
            [*command, "install", "--download-only", "--no-install-recommends", *packages], check=True
        )
        for package in apt.glob("archives/*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, ROOT], check=True)
        shutil.rmtree(apt)
        (ROOT / "unpacked").touch()
    return ROOT


def cross_environment() -> dict[str, str]:
    """The variables that make setuptools build extensions for that Python."""
    include = unpack_python() / "usr" / "include"
    return {
        "CC": "aarch64-linux-gnu-gcc",
        "LDSHARED": "aarch64-linux-gnu-gcc -shared",
        "CPPFLAGS": f"-I'{include}/python{VERSION}' -idirafter '{include}'",
        "_PYTHON_HOST_PLATFORM": "linux-aarch64",
        "SETUPTOOLS_EXT_SUFFIX": f".cpython-{VERSION.replace('.', '')}-aarch64-linux-gnu.so",
    }


def python_command() -> list[str]:
    root = unpack_python()
    return ["qemu-aarch64", "-cpu", "cortex-a53", "-L", str(root), str(root / f"usr/bin/python{VERSION}")]
