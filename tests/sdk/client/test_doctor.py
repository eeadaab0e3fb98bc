import subprocess
import sys
from pathlib import Path

import pytest

import flimcart
from flimcart.client import doctor


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A sound one, with a root folder of its own."""

    def install(name, version="1.0"):
        (tmp_path / f"{name.replace('-', '_')}-{version}.dist-info").mkdir()
        next(tmp_path.glob(f"{name.replace('-', '_')}-*")).joinpath("METADATA").write_text(
            f"Version: {version}"
        )

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(doctor, "_ROOT", tmp_path)
    monkeypatch.setattr(doctor, "discover", list)
    monkeypatch.setattr(doctor.usb.backend.libusb1, "get_backend", object)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "cv2.py").touch()
    return install


def fixes():
    return {finding.subject: finding.fix for finding in doctor.examine() if finding.fix}


def test_a_sound_machine_needs_nothing(machine, capsys):
    assert doctor.run() == 0
    assert "FIX" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("package", "subject", "words"),
    [
        ("opencv-python-headless", "OpenCV", "uninstall -y opencv-python opencv-python-headless"),
        ("flimcart-sdk", "flimcart", "uninstall -y flimcart flimcart-sdk"),
        ("serial", "versions", "uninstall -y serial"),
        ("numpy", "versions", "upgrade numpy"),
    ],
)
def test_clashing_packages_get_their_fix(machine, capsys, package, subject, words):
    machine(package)
    assert list(fixes()) == [subject]
    assert doctor.run() == 1
    assert words in capsys.readouterr().out


def test_missing_libraries_are_named(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor.usb.backend.libusb1, "get_backend", lambda: None)
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    assert fixes() == {
        "libusb": "sudo apt install libusb-1.0-0",
        "OpenCV": "sudo apt install libgl1 libglib2.0-0",
    }


def test_the_printed_udev_rule_is_the_shipped_one_and_cures_modem_manager(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "discover", lambda: [flimcart.FoundCart(None, None)])
    for folder in ("proc/7", "etc/udev/rules.d"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "proc/7/comm").write_text("ModemManager\n")
    assert fixes()["ModemManager"] in fixes()["permissions"]
    rules = subprocess.check_output(fixes()["ModemManager"].partition(" | ")[0], shell=True, text=True)
    shipped = (Path(__file__).parents[3] / "firmware/deploy/70-flimcart-host.rules").read_text()
    assert rules == shipped.partition("\n")[2]
    (tmp_path / doctor.UDEV_RULE_PATH[1:]).write_text(rules)
    assert fixes() == {"permissions": "sudo usermod -aG dialout $USER, and log in again"}


def test_both_commands_run_and_the_full_one_names_the_simd_path():
    alone, full = (
        subprocess.run([*command, "doctor"], capture_output=True, text=True).stdout
        for command in ([sys.executable, "-m", "flimcart"], [Path(sys.executable).with_name("flimcart")])
    )
    assert "libusb" in alone
    assert "the kernel uses" in full.removeprefix(alone)
