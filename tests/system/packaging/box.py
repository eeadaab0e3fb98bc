"""`make test-box`: builds both bundles, installs them into empty folders, runs them and updates them."""

import os
import platform
import re
import shutil
import subprocess
from itertools import islice
from pathlib import Path

import pytest

import build_box
import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.commands.service.sign import sign
from flimcart_tools.commands.service.update import update
from support.box.bundles import make_key
from support.live_cart import REAL_TIME

ROOT = Path(__file__).parents[3]
# What every Linux with systemd and a package manager has.
SYSTEM_LIBRARIES = r"ld-linux.*|lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)\.so\.\d"


def run_installer(bundle, root, *options, **environment):
    environment = {"PATH": os.defpath, "DESTDIR": str(root), **environment}
    return subprocess.run([bundle / "install.sh", *options], env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def archive():
    return build_box.build(platform.machine())


@pytest.fixture(scope="module")
def bundle(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    subprocess.run(["tar", "xf", archive], cwd=folder, check=True)
    return folder / "flimcart-box"


@pytest.fixture(scope="module")
def root(bundle):
    root = bundle.with_name("root")
    result = run_installer(bundle, root, "--key", make_key(bundle.parent)[1])
    assert (result.returncode, result.stderr) == (0, "")
    return root


def add_emulated_drivers(drivers):
    (drivers / "flimcart_tools/bench/emulator").mkdir(parents=True, exist_ok=True)
    for name in (
        "__init__.py",
        "bench/__init__.py",
        *(f"bench/emulator/{each}.py" for each in ("__init__", "drivers", "wiring")),
    ):
        shutil.copy(ROOT / "tools/flimcart_tools" / name, drivers / "flimcart_tools" / name)
    metadata = drivers / "emulated-1.dist-info"
    metadata.mkdir(exist_ok=True)
    (metadata / "METADATA").write_text("Name: emulated\nVersion: 1\n")
    with (metadata / "entry_points.txt").open("w") as file:
        for group, targets in build_box.PROJECT["entry-points"].items():
            lines = [f"{name} = {target}" for name, target in targets.items() if "emulated" in name]
            print(f"[{group}]", *lines, sep="\n", file=file)


def as_the_unit_does(root):
    """The commands of flimcartd.service, on the emulator's config."""
    unit = (root / "etc/systemd/system/flimcartd.service").read_text()
    settle, start = re.findall(r"(?m)^ExecStart(?:Pre)?=\W*?(/opt\S+) --config \S+(.*)", unit)
    return ("sh", "-c", f'"$0"{settle[0]} "$@"{settle[1]}; exec "$0"{start[0]} "$@"{start[1]}', str(root))


def require_portable(bundle, machine):
    """Debian is all that there is to run it on here, so read what each binary asks of its system."""
    files = [
        path for path in bundle.rglob("*") if path.is_file() and (".so" in path.name or path.name == "python")
    ]
    binaries = [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]
    text = subprocess.check_output(["readelf", "-Wh", "-d", "-V", *binaries], text=True)
    assert set(re.findall(r"Machine: +(.*)", text)) == {machine}
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", text)) - {path.name for path in binaries}
    assert [name for name in needed if not re.fullmatch(SYSTEM_LIBRARIES, name)] == []
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", text))) <= 28
    assert (
        max(map(int, re.findall(r"Name: GLIBCXX_3\.4\.(\d+)", text))) <= 25
    )  # that C library's contemporary


def test_the_bundle_holds_only_what_the_firmware_needs(bundle):
    names = {path.name for path in bundle.glob("lib/*")}
    assert {
        "flimcart_firmware",
        "flimcart_kernel",
        "flimcart_protocol",
        "opencv_python_headless.libs",
        "spcm",
    } <= names
    assert not names & {"flimcart", "usb", "flimcart_tools", "flimcart_models", "scipy", "sklearn", "typer"}
    assert "emulated" not in next(bundle.glob("lib/flimcart-*/entry_points.txt")).read_text()


def test_it_asks_nothing_of_the_system_that_ubuntu_lacks(bundle):
    require_portable(bundle, "Advanced Micro Devices X86-64")


@pytest.mark.parametrize("listed", [True, False], ids=["lost on the way", "left out by the build"])
def test_a_bundle_with_a_missing_library_leaves_the_good_install(bundle, root, tmp_path, listed):
    bad = shutil.copytree(bundle, tmp_path / "flimcart-box", copy_function=os.link)
    next(bad.glob("lib/opencv_python_headless.libs/libavcodec*")).unlink()
    if not listed:
        (bad / "SHA256SUMS").unlink()
        build_box.list_files(bad)
    before = (root / "opt/flimcart/current").resolve()
    result = run_installer(bad, root)
    assert result.returncode == 1 and "libavcodec" in result.stderr
    assert (
        list(root.glob("opt/flimcart/releases/*")) == [before] == [(root / "opt/flimcart/current").resolve()]
    )


def test_a_reinstall_keeps_the_boxs_config_driver_model_and_calibration(bundle, tmp_path):
    root = tmp_path / "root"
    home = tmp_path / "root/opt/flimcart"
    assert run_installer(bundle, root).returncode == 0
    config = root / "etc/flimcart.toml"
    state = root / "var/lib/flimcart"
    state.mkdir(parents=True)
    shutil.copy(ROOT / "tests/fixtures/v1.flimmodel", state / "model.flimmodel")
    shutil.copy(ROOT / "tests/fixtures/v1.flimcal", state / "calibration.flimcal")
    metadata = home / "drivers/mine-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[flimcart.gain]\nmy-dac = mine:IioDac\n")
    (home / "drivers/mine.py").write_text("from flimcart_firmware.drivers.iio_dac import IioDac\n")
    config.write_text(f'state_dir = "{state}"\n' + config.read_text().replace('"iio"', '"my-dac"'))
    kept = {path: path.read_bytes() for path in (config, home / "drivers/mine.py", *state.iterdir())}
    result = run_installer(bundle, root)
    assert (result.returncode, result.stderr) == (0, "")
    assert {path: path.read_bytes() for path in kept} == kept
    subprocess.run([home / "bin/flimcartd", "--config", config, "--check"], check=True)


@REAL_TIME
def test_it_is_updated_over_the_cable_and_then_scans_on_an_integrators_drivers(archive, root):
    add_emulated_drivers(root / "opt/flimcart/drivers")
    old = (root / "opt/flimcart/current").resolve()
    config = root / "etc/flimcart.toml"
    edited = config.read_text().replace("CART-0001", "MINE")
    config.write_text(edited)
    signed = root.with_name("update.tar.gz")
    signed.unlink(missing_ok=True)
    signed.symlink_to(archive)
    sign(signed, root.with_name("key.pem"))
    with Emulator(Scenario(controller_speed=10, firmware=as_the_unit_does(root))) as emulator:
        update(signed, emulator.url)
        with flimcart.connect(emulator.url) as cart:
            cart.capture_background()
            cart.start_scan()
            points = list(islice(cart.points(), 360))
            process = Path(f"/proc/{emulator.call('state')['firmware_pid']}")
            peak_kb = int(re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1])
            loaded = set(re.findall(r"(?m) (/\S+\.so\S*|/\S+/python)$", (process / "maps").read_text()))
    new = (root / "opt/flimcart/current").resolve()
    assert new != old and config.read_text() == edited
    assert (
        all(path.startswith((f"{new}/", "/usr/lib/")) for path in loaded)
        and f"{new}/python/bin/python" in loaded
    )
    assert sum(bool(point.status == "ok" and point.position) for point in points) > 250
    print(f"\npeak memory {peak_kb * 1.024 / 1000:.0f} MB")
    assert peak_kb * 1024 < 150e6


@REAL_TIME
def test_the_unpacked_bundle_benchmarks_this_machine_on_real_work(bundle):
    code = "from flimcart_firmware.benchmark.run import *; run_benchmark(Path(os.sys.argv[1]), 'MJPG', 5)"
    text = subprocess.check_output(
        [bundle / "python/bin/python", "-Ic", code, bundle / "benchmark.npz"], text=True
    )
    assert "pass  Points with no call" in text and "pass  Frames with no beam" in text, text
    assert ("\nPASS" in text) == (text.count("  pass  ") == 6)


def test_the_units_verify_and_grant_little(root):
    """systemd looks for the programs and units that ours name, so it gets the system's beside them."""
    shutil.copytree("/lib/systemd/system", root / "lib/systemd/system", symlinks=True)
    (root / "bin").mkdir()
    shutil.copy("/bin/chown", root / "bin")
    units = sorted(root.glob("etc/systemd/system/*.service"))
    result = subprocess.run(
        ["systemd-analyze", "verify", f"--root={root}", *units], capture_output=True, text=True
    )
    assert (len(units), result.returncode, result.stderr) == (2, 0, "")
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=25", units[-1]]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_the_arm_bundle_installs_into_an_image_under_qemu_with_an_integrators_drivers(tmp_path):
    add_emulated_drivers(tmp_path / "mine")
    bundle = tmp_path / "flimcart-box"
    build_box.assemble("aarch64", bundle, tmp_path / "mine")
    require_portable(bundle, "AArch64")
    assert (bundle / "lib/spcm_core").is_dir()
    arm = {"QEMU_LD_PREFIX": "/usr/aarch64-linux-gnu", "QEMU_CPU": "cortex-a53"}
    result = run_installer(bundle, tmp_path / "root", **arm)
    assert (result.returncode, result.stderr) == (0, "")
    python = ["qemu-aarch64", tmp_path / "root/opt/flimcart/current/python/bin/python", "-I"]
    code = "import flimcart_kernel, flimcart_tools.bench.emulator.wiring; print(flimcart_kernel.SIMD)"
    assert subprocess.check_output([*python, "-c", code], text=True, env={**os.environ, **arm}) == "neon\n"
