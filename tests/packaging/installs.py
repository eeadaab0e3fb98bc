"""`make test-installs`: each way to install, into a new environment, run away from the checkout.

The wheel and `git+file://` come from the latest commit.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from live_cart import REAL_TIME

ROOT = Path(__file__).parents[2]


def pip_install(folder, requirement, *options, **environment):
    if not (folder / "venv").exists():
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--quiet", "--python", folder / "venv/bin/python"]
    subprocess.run(
        [*pip, "install", "--no-compile", *options, requirement], check=True, env=os.environ | environment
    )


def run_demo(folder, out):
    command = [folder / "venv/bin/flimcart", "demo", "--headless", "--seconds", "3", "--out", out]
    subprocess.run(command, cwd=folder, check=True)
    summary = json.loads((folder / out / "summary.json").read_text())
    assert summary["points_received"] == summary["shots_fired"] // 4 > 300
    assert summary["fraction_called"] > 0.8


@REAL_TIME
def test_the_demo_runs_from_git_and_from_a_wheel(tmp_path):
    url = f"git+{ROOT.as_uri()}"
    pip_install(tmp_path, url)
    run_demo(tmp_path, "from-git")
    subprocess.run(
        [sys.executable, "-m", "pip", "--quiet", "wheel", "--no-deps", "-w", tmp_path, url], check=True
    )
    pip_install(tmp_path, next(tmp_path.glob("flimcart-*.whl")), "--force-reinstall", "--no-deps")
    run_demo(tmp_path, "from-wheel")


def test_the_sdk_installs_alone_with_no_compiler(tmp_path):
    shutil.copytree(ROOT / "host_sdk", tmp_path / "host_sdk")
    pip_install(tmp_path, tmp_path / "host_sdk", "--only-binary=:all:", CC="false", CXX="false")
    code = """
import importlib.metadata, importlib.resources, importlib.util, flimcart
assert importlib.metadata.version("flimcart-sdk") and not importlib.util.find_spec("flimcart_kernel")
assert (importlib.resources.files("flimcart") / "py.typed").is_file()
flimcart.Overlay(), flimcart.TissueTracker()
with flimcart.connect("replay:", speed=float("inf")) as cart:
    assert sum(bool(point.label) for point in cart.points()) > 100
"""
    for arguments in (["-c", code], ["-m", "flimcart", "doctor"]):
        subprocess.run([tmp_path / "venv/bin/python", *arguments], cwd=tmp_path, check=True)
