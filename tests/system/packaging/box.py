"""`make test-box`: builds both bundles, installs them into empty folders, and runs them."""

import os
import platform
import re
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import pytest

import arm64
import build_box
import flimcart
from flimcart_tools.emulator.launcher import Emulator
from flimcart_tools.emulator.scenario import Scenario
from support.live_cart import REAL_TIME

ROOT = Path(__file__).parents[3]
BARE_PYTHON = (os.path.realpath(sys.executable), "-I", "-S")  # with no site-packages at all


def install(machine, folder):
    subprocess.run(["tar", "xf", build_box.build(machine)], cwd=folder, check=True)
    run_installer(folder)
    return folder / "root"


def run_installer(folder):
    environment = {"PATH": os.defpath, "DESTDIR": str(folder / "root")}
    subprocess.run([folder / "flimcart-box/install.sh"], env=environment, check=True)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return install(platform.machine(), tmp_path_factory.mktemp("native"))


def test_the_bundle_holds_only_what_the_firmware_needs(root):
    names = {path.name for path in root.glob("opt/flimcart/lib/*")}
    assert {"flimcart_firmware", "flimcart_kernel", "cv2", "opencv_python_headless.libs"} <= names
    assert not names & {"flimcart_tools", "flimcart_models", "scipy", "sklearn", "matplotlib", "typer"}
    assert "emulated" not in next(root.glob("opt/flimcart/lib/flimcart-*/entry_points.txt")).read_text()


@REAL_TIME
def test_it_scans_with_drivers_that_were_added_as_an_integrators_and_survive_an_update(root):
    drivers = root / "opt/flimcart/drivers"
    for name in ("__init__.py", "emulator/__init__.py", "emulator/drivers.py", "emulator/wiring.py"):
        (drivers / "flimcart_tools/emulator").mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "tools/flimcart_tools" / name, drivers / "flimcart_tools" / name)
    (metadata := drivers / "emulated-1.dist-info").mkdir(exist_ok=True)
    (metadata / "METADATA").write_text("Name: emulated\nVersion: 1\n")
    parts = {
        "clock": "Clock",
        "digitizer": "Digitizer",
        "gain": "GainDac",
        "gate": "Gate",
        "camera": "Camera",
    }
    lines = [
        f"[flimcart.{part}]\nemulated = flimcart_tools.emulator.drivers:{name}\n"
        for part, name in parts.items()
    ]
    lines += [
        "[flimcart.laser]\n",
        "emulated-teem = flimcart_tools.emulator.drivers:UvLaser\n",
        "emulated-cobolt = flimcart_tools.emulator.drivers:AimingLaser\n",
    ]
    (metadata / "entry_points.txt").write_text("".join(lines))
    config = root / "etc/flimcart.toml"
    config.write_text(edited := config.read_text().replace("CART-0001", "MINE"))
    run_installer(root.parent)
    assert config.read_text() == edited

    scenario = Scenario(
        controller_speed=10, firmware=(*BARE_PYTHON, str(root / "opt/flimcart/bin/flimcartd"))
    )
    with Emulator(scenario) as emulator, flimcart.connect(emulator.url) as cart:
        cart.capture_background()
        cart.start_scan()
        points = list(islice(cart.points(), 360))
        process = Path(f"/proc/{emulator.call('state')['firmware_pid']}")
        peak_kb = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1])
        assert "site-packages" not in (process / "maps").read_text()
    assert sum(bool(point.label and point.position) for point in points) > 300
    print(f"\npeak memory {peak_kb * 1.024 / 1000:.0f} MB")
    assert peak_kb * 1024 < 150e6


def test_the_units_verify_and_grant_little(root):
    """systemd looks for the programs and units that ours name, so it gets the system's beside them."""
    shutil.copytree("/lib/systemd/system", root / "lib/systemd/system", symlinks=True)
    units = sorted(root.glob("etc/systemd/system/*.service"))
    result = subprocess.run(
        ["systemd-analyze", "verify", f"--root={root}", *units], capture_output=True, text=True
    )
    assert (len(units), result.returncode, result.stderr) == (2, 0, "")
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=25", units[-1]]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_the_arm_bundle_runs_under_qemu(tmp_path):
    root = install("aarch64", tmp_path)
    libraries = [path for path in root.rglob("*.so*") if path.is_file()]
    assert any(path.name.startswith("_cobs_ext") for path in libraries)
    assert {path.read_bytes()[18] for path in libraries} == {183}  # the ELF header's EM_AARCH64
    python, program = [*arm64.python_command(), "-I", "-S"], root / "opt/flimcart/bin/flimcartd"
    result = subprocess.run(
        [*python, program, "--config", root / "etc/flimcart.toml"], capture_output=True, text=True
    )
    assert result.stderr.endswith("digitizer.driver = 'ni-scope' needs the package niscope: install it\n")
    code = "import sys; sys.path.append(sys.argv[1]); from flimcart_firmware import box; print(box.SIMD)"
    assert subprocess.check_output([*python, "-c", code, root / "opt/flimcart/lib"], text=True) == "neon\n"
