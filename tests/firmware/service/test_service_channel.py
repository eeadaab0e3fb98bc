"""The desk's answers and the log, with no process or thread. tests/system/firmware has the whole."""

import logging
import re
from contextlib import ExitStack
from pathlib import Path
from typing import get_type_hints

import pytest

from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.service.condition import Condition
from flimcart_firmware.service.desk import Desk
from flimcart_firmware.service.logbook import Logbook
from flimcart_protocol import codec, service
from flimcart_protocol.framing import Deframer, Frame
from flimcart_protocol.messages import Message, Ping

BEGIN = service.BeginUpdate(kind="firmware", total_bytes=9, sha256="", signature=b"")


@pytest.fixture
def ask():
    desk = Desk("CART", Condition(), Logbook(), None)
    port = HostPort(int, desk.divert)

    def ask(request, version=1):
        payload = request if isinstance(request, bytes) else codec.pack(request)
        port.feed(Frame(service.SERVICE_SESSION, 0, payload, version).encode())
        desk.serve_one()
        (frame,) = Deframer().feed(b"".join(port.next_batch()))
        return codec.unpack(frame.payload, service.ANSWERS)

    ask.port = port
    return ask


def test_a_host_of_any_protocol_version_is_answered_and_the_loop_sees_nothing(ask):
    health = ask(service.AskHealth(request=7), version=9)
    assert (health.request, health.serial, health.state) == (7, "CART", "starting")
    assert not ask.port.take()


def test_what_makes_no_sense_is_refused(ask):
    assert ask(b"\xc1").error == ask(Ping(host_ns=0)).error == "bad_request"
    assert "no update key" in ask(BEGIN).detail
    assert "no update has begun" in ask(service.UpdatePiece(offset=0, data=b"x")).detail
    assert "no update has begun" in ask(service.FinishUpdate()).detail
    assert ask(service.AskLog(first=-5)).lines == ask(service.AskLog(first=1 << 62)).lines == ()


def test_no_update_begins_while_a_program_controls_the_cart(ask):
    ask.port.feed(Frame(5, 0, codec.pack(Ping(host_ns=0))).encode())
    assert ask(BEGIN).error == "busy"
    assert isinstance(ask(service.AskHealth()), service.Health)


def test_the_log_outlives_a_restart_stays_bounded_and_comes_in_pieces_that_fit_a_frame(tmp_path):
    with ExitStack() as closing:
        Logbook().attach(tmp_path, closing)
        for number in range(1500):
            logging.getLogger("box").warning("%d %s", number, "é" * 200)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 600_000
    with ExitStack() as closing:
        logbook = Logbook()
        logbook.attach(tmp_path, closing)
    lines = []
    end = 1
    while len(lines) < end:
        _, end, piece = logbook.read(len(lines))
        Frame(0, 0, codec.pack(service.LogLines(first=0, end=end, lines=piece))).encode()
        lines += piece
    assert [int(line.split()[2]) for line in lines] == list(range(1500 - len(lines), 1500)) and len(
        lines
    ) > 500


def test_the_page_lists_each_message_with_its_fields():
    page = (Path(__file__).parents[3] / "docs/integrator/service.md").read_text(encoding="utf-8")
    kinds = [kind for kind in vars(service).values() if isinstance(kind, type) and issubclass(kind, Message)]
    listed = {
        name: re.findall(r"`(\w+):", row) for name, row in re.findall(r"(?m)^\| `(\w+)` \|([^|]*)\|", page)
    }
    assert listed == {
        codec.type_name(kind): [name for name in get_type_hints(kind) if name != "request"]
        for kind in kinds
        if kind not in (Message, service.ServiceMessage)
    }
