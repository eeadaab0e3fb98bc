import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flimcart_protocol import codec, messages

KINDS = (*messages.COMMANDS, messages.Heartbeat, messages.Ping, messages.Fetch, *messages.REPORTS)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=5)
values = st.recursive(
    scalars | st.binary(max_size=5), lambda inner: st.lists(inner, max_size=3), max_leaves=5
)


@given(st.binary(max_size=200))
def test_any_bytes_give_a_message_or_one_kind_of_error(payload):
    try:
        assert isinstance(codec.unpack(payload), KINDS)
    except codec.BadMessage as error:
        assert str(error)


@settings(max_examples=150)
@given(st.sampled_from(KINDS), st.data())
def test_fields_of_any_type_give_a_message_that_repacks_or_an_error_that_names_the_field(kind, data):
    fields = {name: data.draw(values) for name in list(kind.__dataclass_fields__)[:5]}
    try:
        message = codec.unpack(msgpack.packb({"type": codec.type_name(kind), **fields}))
    except codec.BadMessage as error:
        assert str(error).startswith(f"{codec.type_name(kind)}.")
    else:
        assert codec.unpack(codec.pack(message)) == message


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        (
            {"type": "start_scan", "request": 4, "context": "floor"},
            "must be one of surface, specimen, cavity",
        ),
        ({"type": "start_scan", "request": 4}, "start_scan.context must be str, not NoneType"),
        ({"type": "stream_waveforms", "request": 4, "every": True}, "every must be int, not bool"),
        ({"type": "fire", "request": 4}, "unknown message type 'fire'"),
    ],
)
def test_a_bad_command_is_named_and_keeps_its_request_number(fields, problem):
    with pytest.raises(codec.BadMessage, match=problem) as caught:
        codec.unpack(msgpack.packb(fields))
    assert caught.value.request == 4


def test_unknown_keys_are_ignored_and_whole_numbers_pass_as_floats():
    fields = {"type": "beam", "device_ns": 5, "x": 1, "y": 0.5, "added_later": [1]}
    assert codec.unpack(msgpack.packb(fields)) == messages.Beam(
        device_ns=5, video_delay_ns=None, x=1.0, y=0.5
    )


def test_an_absent_field_takes_its_default_but_a_command_needs_its_number():
    assert codec.from_map({"type": "counters", "shots": 3}, {"counters": messages.Counters}).frames == 0
    with pytest.raises(codec.BadMessage, match=r"stop\.request must be int"):
        codec.unpack(msgpack.packb({"type": "stop"}))


def test_deep_nesting_and_false_lengths_are_refused():
    for payload in (b"\x91" * 50_000, b"\xdd\xff\xff\xff\xff", b"\x81\x01\x02", b"\x81\xa1\xff\x00"):
        with pytest.raises(codec.BadMessage):
            codec.unpack(payload)
