"""What is left of a recording that was cut short or damaged."""

import random
import re
import struct
import zlib
from pathlib import Path

import pytest

import flimcart
from flimcart.recording import layout
from flimcart.recording.reader import SAMPLE_PATH
from flimcart_protocol.messages import Measurement

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """The fixture's messages in chunks of ten, and where each chunk ends."""
    with flimcart.Recording(ROOT / "tests/fixtures/v1.flimrec") as recording:
        entries = list(recording.messages())
        opening = [(recording.opening, 0), (recording.info, 0)]
    data = layout.PREFIX + 2 * layout.encode_chunk(layout.Kind.OPENING, 0, layout.encode_messages(opening))
    ends = {len(data): 0}
    for first in range(0, len(entries), 10):
        data += layout.encode_chunk(
            layout.Kind.MESSAGES, 0, layout.encode_messages(entries[first : first + 10])
        )
        ends[len(data)] = min(first + 10, len(entries))
    return data + layout.encode_chunk(layout.Kind.END, 0), list(map(repr, entries)), ends


def read(path, data):
    path.write_bytes(data)
    with flimcart.Recording(path) as recording:
        return list(map(repr, recording.messages())), recording


def test_cut_anywhere_it_gives_every_whole_chunk_and_says_that_it_is_cut(whole, tmp_path):
    data, entries, ends = whole
    for size in [*ends, *random.Random(0).sample(range(min(ends), len(data)), 15)]:
        got, recording = read(tmp_path / "cut", data[:size])
        assert got == entries[: max(count for end, count in ends.items() if end <= size)]
        assert (recording.complete, recording.damaged) == (False, 0)


def test_one_bad_byte_anywhere_costs_at_most_its_chunk_and_is_counted(whole, tmp_path):
    data, entries, ends = whole
    rng = random.Random(1)
    headers = [len(layout.PREFIX), *list(ends)[:-1]]
    for at in [*(start + rng.randrange(layout.HEADER_BYTES) for start in headers), 100, len(data) // 2]:
        got, recording = read(tmp_path / "damaged", data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        assert got == [entry for entry in entries if entry in set(got)]
        assert len(got) >= len(entries) - 10
        assert (recording.complete, recording.damaged) == (True, 1)


def test_zeros_left_by_a_power_cut_are_passed_over(whole, tmp_path):
    data, entries, ends = whole
    end = list(ends)[3]
    assert read(tmp_path / "cut", data[: end + 40] + bytes(3 << 20))[0] == entries[: ends[end]]


@pytest.mark.parametrize(
    "packed",
    [b"\xc1", b"\x01", b"\x01\x02", b"\x01\x81\xa4type\xa6status", b"\xdd\xff\xff\xff\xff"],
)
def test_an_intact_chunk_that_makes_no_sense_is_counted_as_damaged(whole, tmp_path, packed):
    data, entries, _ = whole
    first = zlib.compress(packed, 1)
    payload = struct.pack("<I", len(first)) + first + zlib.compress(b"\x90")
    got, recording = read(tmp_path / "odd", data + layout.encode_chunk(layout.Kind.MESSAGES, 0, payload))
    assert (got, recording.damaged) == (entries, 1)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "not a flimcart recording"),
        ((ROOT / "tests/fixtures/v1.flimmodel").read_bytes(), "not a flimcart recording"),
        (layout.MAGIC + struct.pack("<I", 7), "format 7, but this SDK reads 2"),
        (layout.PREFIX + b"\xf1CHK", "start is damaged or cut short"),
    ],
    ids=range(4),
)
def test_a_file_that_cannot_open_is_named_with_the_cause(tmp_path, data, problem):
    with pytest.raises(flimcart.RecordingError, match=f"{tmp_path}.*{problem}"):
        read(tmp_path / "bad", data)


def test_the_manuals_own_reader_finds_the_samples_points(capsys, monkeypatch):
    (program,) = re.findall(r"```python\n(import io.*?)```", (ROOT / "docs/recordings.md").read_text(), re.S)
    monkeypatch.setattr("sys.argv", ["", str(SAMPLE_PATH)])
    exec(program, {})
    with flimcart.Recording(SAMPLE_PATH) as recording:
        expected = [f"{point.index} {point.score}" for point, _ in recording.messages(Measurement)]
    assert capsys.readouterr().out.splitlines() == expected


def test_a_chunk_may_not_inflate_without_limit(monkeypatch):
    monkeypatch.setattr(layout, "MAX_CHUNK_BYTES", 1000)
    assert layout.inflate(zlib.compress(bytes(999))) == bytes(999)
    with pytest.raises(ValueError, match="too long"):
        layout.inflate(zlib.compress(bytes(5000)))
