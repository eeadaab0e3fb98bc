"""A box that cannot work is still there, dark, says why, and can be mended from the host."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer import Exit

import flimcart
from flimcart.client.service import Service
from flimcart_firmware.service.updates.installation import Installation
from flimcart_firmware.service.updates.installer import Installer
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.launcher import Emulator
from flimcart_tools.commands.service.logs import logs
from flimcart_tools.commands.service.sign import sign
from flimcart_tools.commands.service.status import status
from flimcart_tools.commands.service.update import update
from support.box.bundles import make_bundle, make_key
from support.live_cart import QUICK, REAL_TIME, wait_for

pytestmark = pytest.mark.xdist_group("service")

# This checkout's firmware as an installed release. make test-box has the real bundle.
RELEASE = f"""[ "$1" = --load-all ] && exit
export FLIMCART_RELEASE="$(dirname "$(dirname "$(readlink -f "$0")")")"
exec '{sys.executable}' -m flimcart_firmware "$@"
"""
# As flimcartd.service does, but to save time only where there is something to settle.
UNIT = """cd "$0"; if [ -e inbox/offer.json ] || grep -q on_trial attempt.json; then
kept/bin/flimcartd --settle "$@"; fi; exec current/bin/flimcartd "$@"
"""


class Box:
    def __init__(self, emulator, key):
        self.emulator = emulator
        self.url = emulator.url
        self.key = key
        self.folder = Path(self.url.removeprefix("serial:")).parent
        self.config = self.folder / "flimcart.toml"
        self.good_config = self.config.read_text()

    def restart(self, state):
        os.kill(self.emulator.call("state")["firmware_pid"], signal.SIGKILL)
        return self.reaches(state)

    def reaches(self, state):
        with Service(self.url, timeout_s=60) as service:
            return wait_for(lambda: (health := service.health()).state == state and health, 60)

    def send_config(self, text):
        path = self.key.with_name("new.toml")
        path.write_text(text)
        sign(path, self.key)
        update(path, self.url)


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    folder = tmp_path_factory.mktemp("box")
    private, public = make_key(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "sync", lambda: None)
        Installer(Installation(folder / "opt"), folder / "unused").install(
            make_bundle(folder, RELEASE), public
        )
    with Emulator(QUICK.model_copy(update={"firmware": ("sh", "-c", UNIT, str(folder / "opt"))})) as emulator:
        yield Box(emulator, private)


def shown_status(url, capsys):
    with pytest.raises(Exit) as ended:
        status(url)
    return ended.value.exit_code, capsys.readouterr().out


@REAL_TIME
def test_a_broken_config_is_named_the_lasers_go_off_and_a_signed_one_mends_it(box, capsys):
    box.reaches("ready")
    with flimcart.connect(box.url) as cart:
        cart.capture_background()
        box.config.write_text(box.good_config.replace("[limits]", "[limits"))
        os.kill(box.emulator.call("state")["firmware_pid"], signal.SIGKILL)
    box.reaches("out_of_service")
    wait_for(lambda: not any(each["on"] for each in box.emulator.call("state")["controllers"].values()))
    code, text = shown_status(box.url, capsys)
    assert code == 1 and re.search(r"(?s)EMULATOR.*out of service.*PROBLEM .*flimcart.toml: .*line \d", text)
    with pytest.raises(flimcart.Refused, match=r"out of service: .*line \d"):
        flimcart.connect(box.url)
    logs(box.url)
    assert re.search(r"(?s)Z INFO background, lasers on.*Z ERROR out of service", capsys.readouterr().out)
    box.send_config(box.good_config)
    assert "kept the new config" in capsys.readouterr().out
    code, text = shown_status(box.url, capsys)
    assert code == 0 and re.search(r"(?s)state +ready.*lasers +dark.*last update +kept", text)


@REAL_TIME
def test_a_config_whose_driver_cannot_open_is_undone(box):
    with pytest.raises(flimcart.Refused, match=r"went back .* \[uv_laser\] could not be opened"):
        box.send_config(re.sub(r'(?<=\nport = ")', str(box.folder / "absent"), box.good_config, count=1))
    assert box.config.read_text() == box.good_config
    box.reaches("ready")


@REAL_TIME
def test_a_box_with_damaged_files_says_so_and_takes_new_ones(box, tmp_path):
    calibration = tmp_path / "cart.flimcal"
    calibration.write_bytes((box.folder / "calibration.flimcal").read_bytes())
    for name in ("model.flimmodel", "calibration.flimcal"):
        (box.folder / name).write_bytes(b"damaged")
    assert len(box.restart("ready").problems) == 2
    with flimcart.connect(box.url) as cart:
        assert "cannot use its model" in cart.status.no_calls
        with pytest.raises(flimcart.Refused, match="cannot use its calibration"):
            cart.capture_background()
        cart.upload_model(DEMO_MODEL_PATH)
        cart.upload_calibration(calibration)
    assert box.reaches("ready").problems == ()


@REAL_TIME
def test_a_driver_that_killed_the_last_start_is_named_and_an_update_does_not_wait_for_it(box):
    (box.folder / "opening").write_text("[digitizer]")
    assert "died or hung as it opened [digitizer]" in box.restart("out_of_service").problems[0]
    box.send_config(box.good_config)
    assert box.reaches("ready").problems == ()


def test_the_firmware_gives_its_version_and_turns_lasers_off_without_the_sdk(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "flimcart_firmware"]
    assert re.fullmatch(
        r"flimcartd \d+\.\d+\S+\n",
        subprocess.check_output([*command, "--version"], text=True, stderr=subprocess.DEVNULL),
    )
    result = subprocess.run(
        [*command, "--config", tmp_path / "none", "--lasers-off"], capture_output=True, text=True
    )
    loaded = set(re.findall(r"\| +(\w+)", result.stderr))
    assert "flimcart_firmware" in loaded and not loaded & {"flimcart", "usb", "cv2"}
