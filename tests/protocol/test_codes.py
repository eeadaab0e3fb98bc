import json
import pickle

import msgpack

import flimcart
from flimcart_protocol import codec, messages
from flimcart_protocol.codes import Ending, State, Step
from support.box.fake_box import FakeBox


def test_a_code_equals_prints_and_packs_as_its_documented_string():
    assert Ending.DOSE_LIMIT == "dose_limit" and {"dose_limit": 1}[Ending.DOSE_LIMIT]
    assert f"{State.WARM_UP} {[State.WARM_UP]}" == "warm_up ['warm_up']"
    assert json.dumps(State.READY) == '"ready"' and msgpack.packb(State.READY) == msgpack.packb("ready")


def test_a_later_firmwares_word_is_kept():
    scan = messages.Scan(case="a", number=1, context="cavity", started_device_ns=0, points=0, end="new_one")
    reply = msgpack.unpackb(codec.pack(scan))
    end = codec.from_map(reply, {"scan": messages.Scan}).end
    assert isinstance(end, Ending) and end == pickle.loads(pickle.dumps(end)) == "new_one"


def test_a_refusal_names_its_remedy_and_each_interface_words_it(tmp_path):
    box = FakeBox(tmp_path)
    reply = box.host.ask(messages.StartScan(context="cavity"))
    assert reply.remedy is Step.CAPTURE_BACKGROUND and reply.status.state is State.READY
    error = flimcart.Refused(reply.error, reply.detail, [reply.remedy])
    assert str(error) == "this case has no background: call capture_background()"
    assert error.worded({Step.CAPTURE_BACKGROUND: "press b"}) == "this case has no background: press b"
    assert error.worded({}) == "this case has no background: capture background"
    assert box.scanning().host.ask(messages.NewCase()).remedy is Step.STOP
