"""The box serves the files that it has in use, and nothing else."""

import hashlib

import pytest

from flimcart_protocol.messages import CHUNK_BYTES, Fetch, NewCase, Piece
from support.box.fake_box import FakeBox


@pytest.fixture
def cart(tmp_path):
    return FakeBox(tmp_path).with_background()


def fetch(cart, sha256, offset=0, length=CHUNK_BYTES):
    cart.host.send(Fetch(sha256=sha256, offset=offset, length=length))
    cart.run(1)
    return cart.host.all(Piece)[-1]


def test_each_file_that_the_status_names_comes_whole_until_its_case_ends(cart):
    status = cart.status
    names = status.background.tables_sha256, status.background.shots_sha256
    for name in (status.model_sha256, status.calibration_sha256, *names):
        offsets = range(0, fetch(cart, name).total_bytes, CHUNK_BYTES)
        assert hashlib.sha256(b"".join(fetch(cart, name, at).data for at in offsets)).hexdigest() == name
    cart.host.ask(NewCase())
    assert [fetch(cart, name).total_bytes for name in (*names, "model.flimmodel", "x" * 59_000)] == [0] * 4


@pytest.mark.parametrize(
    ("offset", "length", "size"),
    [(0, 2**64 - 1, CHUNK_BYTES), (2**64 - 1, 9, 0), (-(2**63), 9, 9), (5, -1, 0)],
)
def test_any_range_gets_a_piece_that_fits_a_frame(cart, offset, length, size):
    assert len(fetch(cart, cart.status.calibration_sha256, offset, length).data) == size
