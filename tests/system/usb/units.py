"""Runs inside boot.py's guest, under systemd: install.sh, the real units, and updates over USB.

The bundle is the real one's scripts and units on this checkout's Python, which is far quicker to copy.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import usb.core

import build_box
import flimcart
from flimcart.client.service import Service
from flimcart_tools.commands.service.sign import sign
from support.box.bundles import make_key, pack_and_sign
from support.live_cart import wait_for

WORK = Path("/var/tmp/checks")
HOME = Path("/opt/flimcart")
CONFIG = """
serial = "CART-0001"
usb = { vendor_id = 0x1234, product_id = 0xABCD }
bench = { control_v = [4.0, 4.0, 4.0] }
digitizer = { driver = "quiet" }
"""
DRIVER = """
import time
from flimcart_firmware.drivers import Digitizer
from flimcart_kernel import Sampling

class Quiet(Digitizer):
    channels, shot_rate_hz, sampling = 3, 480.0, Sampling(0.4, 500, 3e-5, -32768, 32704)

    def __init__(self, config, now):
        time.sleep(5)  # longer than the watchdog allows the loop

    def read(self, timeout_s):
        time.sleep(timeout_s)
"""


def make_bundle(name, daemon=""):
    """`daemon` is shell that runs before the daemon does."""
    bundle = shutil.copytree(build_box.DEPLOY / "bundle", WORK / name / "flimcart-box")
    shutil.copy(build_box.DEPLOY / "flimcart.toml", bundle)
    python = bundle / "python/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(
        f'#!/bin/sh\nshift\ncase "$*" in *--load-all) exit;; *.toml) {daemon or ":"};; esac\n'
        f'PYTHONPATH={HOME}/drivers exec "{sys.executable}" "$@"\n'
    )
    python.chmod(0o755)
    (bundle / "built-for").write_text("x86_64\n")
    build_box.list_files(bundle)
    return bundle


def health(state):
    def ask():
        with suppress(flimcart.FlimcartError), Service() as service:
            answer = service.health()
            return answer.state == state and answer
        return time.sleep(1)

    return wait_for(ask, 120)


def update(path):
    with Service() as service:
        return service.await_update(service.send_update(path))


def main_pid():
    return int(subprocess.check_output(["systemctl", "show", "--value", "-p", "MainPID", "flimcartd"]))


@pytest.fixture(scope="module", autouse=True)
def key():
    WORK.mkdir()
    private, public = make_key(WORK)
    # The checkout and its Python may lie where the unit lets no firmware look.
    overrides = Path("/etc/systemd/system/flimcartd.service.d")
    overrides.mkdir()
    (overrides / "checkout.conf").write_text("[Service]\nProtectHome=no\nPrivateTmp=no\n")
    for folder in (*Path(sys.base_prefix).parents, *build_box.ROOT.parents):
        folder.chmod(folder.stat().st_mode | 0o005)
    subprocess.run([make_bundle("first") / "install.sh", "--key", public], check=True)
    (HOME / "drivers/quiet.py").write_text(DRIVER)
    metadata = HOME / "drivers/quiet-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: quiet\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[flimcart.digitizer]\nquiet = quiet:Quiet\n")
    subprocess.run(["systemctl", "enable", "--now", "flimcartd"], check=True)
    yield private
    print(subprocess.check_output(["journalctl", "-o", "cat", "-u", "flimcart*"], text=True))


def test_a_new_box_with_no_hardware_is_on_usb_and_says_so():
    assert "[gate] could not be opened" in health("out_of_service").problems[0]


def test_a_signed_config_puts_it_in_service_under_its_new_usb_ids(key):
    path = WORK / "box.toml"
    path.write_text(CONFIG)
    sign(path, key)
    assert update(path).state == "ready"
    assert Path("/etc/flimcart.toml").read_text() == CONFIG
    assert usb.core.find(idVendor=0x1234, idProduct=0xABCD) is not None


def test_a_version_that_dies_as_it_starts_gives_way_to_the_old(key):
    old = (HOME / "current").resolve()
    with pytest.raises(flimcart.Refused, match="stopped before it had passed"):
        update(pack_and_sign(make_bundle("dying", "exit 1"), key))
    assert health("ready") and (HOME / "current").resolve() == old


def test_install_sh_waits_for_the_trial_and_the_watchdog_guards_what_it_kept():
    old = (HOME / "current").resolve()
    subprocess.run([make_bundle("second") / "install.sh"], check=True)
    assert health("ready").update.outcome == "kept"
    frozen = main_pid()
    os.kill(frozen, signal.SIGSTOP)
    unit_says = ["systemctl", "show", "--value", "-p", "Result", "flimcartd"]
    wait_for(lambda: subprocess.check_output(unit_says) == b"watchdog\n", 5)
    wait_for(lambda: main_pid() not in (0, frozen) or time.sleep(1), 120)
    assert health("ready") and (HOME / "current").resolve() == (HOME / "kept").resolve() != old
