import dataclasses
import hashlib
import os
import sys

import pytest

from flimcart_firmware.service.store import FILE_NAMES, Store
from flimcart_kernel import Model, Settings
from flimcart_protocol.messages import CHUNK_BYTES, CaptureBackground, StartScan, Upload
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.simulation.detectors import parametric_calibration
from support.box.fake_box import CALIBRATION, FakeBox

OLD = CALIBRATION.to_bytes()
NEW = parametric_calibration(seed=5).to_bytes()
MODEL = DEMO_MODEL_PATH.read_bytes()


def stored(folder):
    return [path for path in folder.iterdir() if path.name != "check.json"]


def upload(cart, kind, content):
    for offset in range(0, len(content), CHUNK_BYTES):
        piece = Upload(
            kind=kind, total_bytes=len(content), offset=offset, data=content[offset:][:CHUNK_BYTES]
        )
        reply = cart.host.ask(piece)
        if reply.error:
            break
    return reply


def test_a_box_with_a_model_alone_asks_for_a_calibration_before_a_dye_check(tmp_path):
    assert "has no calibration" in upload(FakeBox(tmp_path, files=()), "model", MODEL).status.no_calls


def test_a_new_box_takes_its_files_from_the_host(tmp_path):
    cart = FakeBox(tmp_path, files=())
    assert cart.host.ask(CaptureBackground()).error == "no_calibration"
    assert upload(cart, "calibration", OLD).status.no_calls == "the box has no model"
    status = upload(cart, "model", MODEL).status
    assert "dye check" in status.no_calls and status.model_sha256 == hashlib.sha256(MODEL).hexdigest()
    assert {path.name: path.read_bytes() for path in stored(tmp_path)} == {
        FILE_NAMES["calibration"]: OLD,
        FILE_NAMES["model"]: MODEL,
    }


def test_a_new_calibration_drops_the_background(cart):
    assert upload(cart.with_background(), "calibration", NEW).error is None
    assert cart.host.ask(StartScan(context="cavity")).error == "no_background"


@pytest.mark.parametrize(
    ("kind", "content", "words"),
    [
        ("model", MODEL[:-1] + bytes([MODEL[-1] ^ 1]), "checksum"),
        ("model", b"hello", "not a flimcart model"),
        ("calibration", MODEL, "a model file"),
        (
            "calibration",
            dataclasses.replace(CALIBRATION, detectors=CALIBRATION.detectors[:2]).to_bytes(),
            "2 detectors",
        ),
    ],
    ids=["damaged", "foreign", "wrong kind", "wrong channels"],
)
def test_a_bad_file_is_refused_and_changes_nothing(cart, tmp_path, kind, content, words):
    before = cart.status
    reply = upload(cart, kind, content)
    assert reply.error == "bad_file"
    assert words in reply.detail
    assert (reply.status.model_sha256, reply.status.calibration_sha256) == (
        before.model_sha256,
        before.calibration_sha256,
    )
    assert sorted(path.read_bytes() for path in stored(tmp_path)) == sorted([OLD, MODEL])


def test_a_model_with_other_feature_settings_is_refused(cart):
    other = dataclasses.replace(Model.from_bytes(MODEL), settings=Settings.lab())
    assert "trained with order 12" in upload(cart, "model", other.to_bytes()).detail


def test_uploads_are_refused_in_a_scan_past_the_size_limit_and_out_of_order(cart):
    assert "16 MiB" in cart.host.ask(Upload(kind="model", total_bytes=1 << 40, offset=0, data=b"x")).detail
    assert "out of order" in cart.host.ask(Upload(kind="model", total_bytes=9, offset=3, data=b"x")).detail
    assert upload(cart.scanning(), "model", MODEL).error == "busy"


def test_a_full_disk_is_reported_and_keeps_the_old_file(cart, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in upload(cart, "calibration", NEW).detail
    assert sorted(path.read_bytes() for path in stored(tmp_path)) == sorted([OLD, MODEL])


def test_at_every_moment_of_a_swap_the_disk_holds_the_old_file_or_the_new(tmp_path):
    """A kill leaves what is on disk then, so look there around every call that the swap makes."""
    path = tmp_path / FILE_NAMES["calibration"]
    seen = set()
    path.write_bytes(OLD)
    store = Store(tmp_path, 3, Settings())
    sys.setprofile(lambda frame, event, arg: event.startswith("c_") and seen.add(path.read_bytes()))
    try:
        store.install("calibration", NEW)
    finally:
        sys.setprofile(None)
    assert seen == {OLD, NEW}


def test_a_leftover_partial_file_is_ignored_and_a_damaged_file_is_named(tmp_path):
    (tmp_path / "model.partial").write_bytes(MODEL[:50])
    assert Store(tmp_path, 3, Settings()).model is None
    (tmp_path / FILE_NAMES["model"]).write_bytes(MODEL[:-9])
    store = Store(tmp_path, 3, Settings())
    assert store.model is None
    assert "cannot use its model (damaged" in store.why_absent("model")
    store.install("model", MODEL)
    assert store.model and not store.problems
