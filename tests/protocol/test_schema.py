"""docs/protocol.schema.json is current, and describes what a box really sends."""

import json
from pathlib import Path

import msgpack
import pytest
from jsonschema import Draft202012Validator

from flimcart_protocol import codec, messages
from flimcart_protocol.framing import Deframer
from flimcart_protocol.schema import schema_json
from support.box.fake_box import FakeBox

PUBLISHED = (Path(__file__).parents[2] / "docs/protocol.schema.json").read_text()
VALIDATOR = Draft202012Validator(json.loads(PUBLISHED))


def test_it_is_current():
    assert schema_json() == PUBLISHED, "run: python -m flimcart_protocol.schema > docs/protocol.schema.json"
    Draft202012Validator.check_schema(VALIDATOR.schema)


def test_a_real_conversation_fits_it(tmp_path):
    cart = FakeBox(tmp_path).scanning()
    cart.host.ask(messages.StreamWaveforms(every=1))
    cart.host.send(messages.Ping(host_ns=1))
    cart.run(60)
    said = [codec.unpack(frame.payload) for frame in Deframer().feed(cart.host.said)]
    latest = {type(message): message for message in (*said, *cart.host.heard)}
    assert len(latest) >= 12
    for message in latest.values():
        VALIDATOR.validate(msgpack.unpackb(codec.pack(message)))


@pytest.mark.parametrize(
    ("fields", "valid"),
    [
        ({"type": "start_scan", "request": 1, "context": "cavity"}, True),
        ({"type": "hello", "request": 1, "later_key": 0}, True),
        ({"type": "start_scan", "request": 1, "context": "floor"}, False),
        ({"type": "start_scan", "context": "cavity"}, False),
        ({"type": "heartbeat", "token": "1", "idle_ms": 0}, False),
        ({"type": "explode", "request": 1}, False),
    ],
)
def test_it_takes_and_refuses_what_the_box_does(fields, valid):
    assert VALIDATOR.is_valid(fields) == valid
    if valid:
        codec.from_map(fields)
    else:
        with pytest.raises(codec.BadMessage):
            codec.from_map(fields)
