"""A bug in one of the real firmware's threads reaches the host as a fault."""

import os

import pytest

import flimcart
from flimcart_tools.bench.emulator.launcher import Emulator
from support.live_cart import QUICK, REAL_TIME, connect_ready

pytestmark = REAL_TIME

# Python runs this as it starts. The bug strikes once, when the file appears.
PLANTED_BUG = """
import os
from flimcart_firmware.link.host_port import HostPort

def feed(port, data, feed=HostPort.feed):
    if os.path.exists({trigger!r}):
        os.remove({trigger!r})
        raise RuntimeError("planted")
    feed(port, data)

HostPort.feed = feed
"""


def test_a_thread_that_dies_in_the_firmware_darkens_the_cart_and_is_named(tmp_path, monkeypatch):
    trigger = tmp_path / "trigger"
    (tmp_path / "sitecustomize.py").write_text(PLANTED_BUG.format(trigger=str(trigger)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Emulator(QUICK) as emulator, connect_ready(emulator) as cart:
        cart.start_scan()
        trigger.touch()
        for call in (lambda: list(cart.points()), cart.reset_fault):
            with pytest.raises(flimcart.CartFault, match=r"thread_died.*host port thread died.*planted"):
                call()
        assert not cart.status.emitting
