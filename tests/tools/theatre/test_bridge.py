"""`make test-bridge` has the tests with other people's clients."""

import socket

import numpy as np
import pyigtl
import pytest

from flimcart_kernel import InputError
from flimcart_tools.theatre.bridge import igtl
from flimcart_tools.theatre.bridge.map_messages import MapMessages
from flimcart_tools.theatre.bridge.server import Server
from flimcart_tools.theatre.bridge.watching import watch
from support.host.scenes import FRAME_NS
from support.host.scripted_host import Host
from support.live_cart import wait_for


def test_messages_are_the_bytes_that_pyigtl_makes():
    rgba = np.random.default_rng(0).integers(0, 256, (3, 5, 4), np.uint8)
    theirs = pyigtl.ImageMessage(
        rgba[None], np.diag([-1, -1, 1, 1]), world_coordinate_system="ras", timestamp=7, device_name="a"
    )
    assert igtl.image_message("a", rgba, 7) == theirs.pack()
    point = np.array([(igtl.fitted("é" * 40, 64), b"g", (1, 2, 3, 4), (5, 6, 0), 8, b"a")], igtl.POINT)
    theirs = pyigtl.PointMessage([5, 6, 0], "é" * 31, [1, 2, 3, 4], 8, "g", "a", 7, "b")
    assert igtl.point_message("b", point, 7) == theirs.pack()


def test_no_mark_is_sent_while_the_overlay_hides_the_map():
    host = Host(speed_px=0, video_delay_ns=0)
    messages = MapMessages(host.cart, host.live)
    messages.update(host.frame(), 0)
    host.live.mark("deep margin", (300, 150))
    messages.update(host.frame(), FRAME_NS)
    assert b"deep margin" in messages.pack()
    host.cart.connected = False
    messages.update(host.frame(), 2 * FRAME_NS)
    assert b"deep margin" not in messages.pack()


def test_it_opens_no_real_cart():
    with pytest.raises(InputError, match="only watches"):
        watch("usb:")


def test_a_client_that_never_reads_holds_up_no_other():
    with Server(0) as server:
        stuck, reader = (socket.create_connection(("127.0.0.1", server.port), 10) for _ in range(2))
        with stuck, reader, reader.makefile("rb") as stream:
            wait_for(lambda: server.clients == 2)
            for number in range(8):
                message = bytes([number]) * (4 << 20)
                server.publish(message)
                assert stream.read(len(message)) == message
            with pytest.raises(InputError, match="choose another"):
                Server(server.port)
