"""Builds a second copy of the compiled packages, with another compiler or other flags."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[3]


def build_copy(name, environment):
    """Returns the folder to put on PYTHONPATH."""
    folder = PROJECT / "build" / name
    shutil.rmtree(folder, ignore_errors=True)
    for package in (PROJECT / "cext/flimcart_kernel", PROJECT / "firmware/flimcart_firmware"):
        shutil.copytree(package, folder / package.name, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    subprocess.run(
        [sys.executable, "setup.py", "-q", "build_ext", "-b", folder, "-t", folder / "objects"],
        cwd=PROJECT,
        env=os.environ | environment,
        check=True,
    )
    return folder
