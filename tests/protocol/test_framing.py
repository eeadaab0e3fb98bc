import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flimcart_protocol.framing import MAX_PAYLOAD_BYTES, Deframer, Frame, end_usb_transfer

frames = st.builds(
    Frame, st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1), st.binary(max_size=600), st.integers(0, 255)
)


@given(st.lists(frames, max_size=6), st.integers(1, 700))
def test_frames_survive_any_chunking(sent, chunk):
    stream = b"".join(frame.encode() for frame in sent)
    deframer = Deframer()
    got = [frame for at in range(0, len(stream), chunk) for frame in deframer.feed(stream[at : at + chunk])]
    assert got == sent
    assert deframer.damaged == 0


@given(st.binary(max_size=400), frames)
def test_junk_never_costs_the_frame_after_it(junk, frame):
    assert Deframer().feed(junk + frame.encode()) == [frame]


def test_no_single_bit_flip_delivers_a_wrong_frame_or_harms_the_next():
    first = Frame(7, 1, random.Random(0).randbytes(300))
    second = Frame(7, 2, b"next")
    for bit in range(8 * len(first.encode())):
        damaged = bytearray(first.encode())
        damaged[bit // 8] ^= 1 << bit % 8
        deframer = Deframer()
        assert deframer.feed(bytes(damaged) + second.encode()) == [second]
        assert deframer.damaged >= 1


@given(st.lists(frames, min_size=1, max_size=5), frames, st.data())
def test_after_any_splice_only_sent_frames_come_out_and_the_next_is_whole(sent, last, data):
    stream = bytearray(b"".join(frame.encode() for frame in sent))
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(stream)))
        stream[at : at + data.draw(st.integers(0, 80))] = data.draw(st.binary(max_size=80))
    *before, final = Deframer().feed(bytes(stream) + last.encode())
    assert final == last
    assert set(before) <= set(sent)


def test_the_largest_frame_passes_and_an_endless_one_is_not_buffered():
    largest = Frame(1, 1, b"\x01" * MAX_PAYLOAD_BYTES)
    deframer = Deframer()
    for _ in range(100):
        assert deframer.feed(b"x" * 100_000) == []
    assert len(deframer._partial) < 2 * MAX_PAYLOAD_BYTES
    assert deframer.feed(largest.encode()) == [largest]
    assert deframer.damaged == 1
    with pytest.raises(ValueError, match="exceeds"):
        Frame(1, 1, bytes(MAX_PAYLOAD_BYTES + 1)).encode()


@pytest.mark.parametrize("size", [63, 64, 511, 512, 1024])
def test_a_usb_transfer_ends_in_a_short_packet(size):
    assert len(end_usb_transfer(bytes(size))) % 64
