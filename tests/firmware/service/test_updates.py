"""An update from the host's first message to the next start, on real files, with stand-in bundles."""

import os
import shutil
import sys
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from flimcart.client.service import describe_update, signature_path
from flimcart_firmware.service.condition import Condition
from flimcart_firmware.service.durable import write_whole
from flimcart_firmware.service.updates import trial
from flimcart_firmware.service.updates.installation import Attempt, Installation, Offer, Verdict
from flimcart_firmware.service.updates.installer import Installer
from flimcart_firmware.service.updates.transfer import Transfer
from flimcart_kernel import InputError
from flimcart_protocol.messages import Fault
from flimcart_protocol.service import BeginUpdate, UpdatePiece
from flimcart_tools.commands.service.sign import sign
from support.box.bundles import make_bundle, make_key, pack_and_sign

CONFIG = (Path(__file__).parents[3] / "firmware/deploy/flimcart.toml").read_text()


class Board:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "etc/flimcart.toml"
        self.installation = Installation(folder / "opt")
        self.installer = Installer(self.installation, self.config)
        self.attempts = 0

    def send(self, path, content=None):
        kind, total_bytes, sha256 = describe_update(path)
        transfer = Transfer(self.installation, "CART-0001")
        content = content or path.read_bytes()
        self.attempts += 1
        signature = signature_path(path).read_bytes()
        begin = BeginUpdate(
            request=self.attempts, kind=kind, total_bytes=total_bytes, sha256=sha256, signature=signature
        )
        transfer.begin(begin)
        for offset in sorted(2 * [*range(0, total_bytes, 2000)]):  # as if each answer had been lost once
            transfer.add(UpdatePiece(offset=offset, data=content[offset:][:2000]))
            transfer.begin(begin)
        transfer.finish()

    def start(self, passes=True):
        """As systemd and the daemon do. `passes` is None for a version that dies."""
        self.installer.settle()
        attempt = self.installation.read(Attempt)
        if attempt.outcome == "on_trial" and passes is not None:
            self.installation.write(Verdict(attempt=attempt.number, passed=passes, detail="it was unwell"))
        return self.runs

    @property
    def runs(self):
        assert (self.installation.home / "kept/bin/flimcartd").exists()
        return (self.installation.home / "current/lib/library.so").read_text()


@pytest.fixture(autouse=True)
def no_sync(monkeypatch):
    monkeypatch.setattr(os, "sync", lambda: None)  # it would wait for every other program's files
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def key(tmp_path):
    return make_key(tmp_path)[0]


@pytest.fixture
def board(tmp_path, key):
    board = Board(tmp_path / "board")
    board.config.parent.mkdir(parents=True)
    board.config.write_text("old")
    board.installer.install(make_bundle(tmp_path / "old"), key.with_suffix(".pub"))
    return board


@pytest.fixture
def bundle(tmp_path, key):
    return pack_and_sign(make_bundle(tmp_path / "new"), key)


def signed_config(folder, key, text=CONFIG):
    path = folder / "new.toml"
    path.write_text(text)
    sign(path, key)
    return path


def test_a_version_that_passes_is_kept_and_the_old_one_is_removed(board, bundle):
    board.send(bundle)
    assert (board.runs, board.installation.outcome().outcome) == ("old", "waiting")
    assert [board.start(), board.start(passes=None)] == ["new", "new"]
    assert board.installation.outcome().outcome == "kept"
    assert len(list((board.installation.home / "releases").iterdir())) == 1


@pytest.mark.parametrize(("passes", "why"), [(False, "it was unwell"), (None, "stopped before")])
def test_a_version_that_fails_or_dies_gives_way_to_the_old(board, bundle, passes, why):
    board.send(bundle)
    assert [board.start(passes), board.start(), board.start()] == ["new", "old", "old"]
    with pytest.raises(InputError, match=f"old version is back, because .*{why}"):
        board.installer.await_outcome()


def test_install_sh_goes_through_the_same_trial(board, tmp_path, bundle):
    board.installer.install(make_bundle(tmp_path / "by hand"))
    with pytest.raises(InputError, match="not finished its trial"):
        board.send(bundle)
    assert [board.start(False), board.start()] == ["by hand", "old"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda folder: (folder / "lib/library.so").unlink(), "lacks lib/library.so"),
        (lambda folder: (folder / "lib/library.so").write_text("x"), "library.so is damaged"),
        (lambda folder: make_bundle(folder.parent, machine="riscv64"), "is for riscv64"),
        (lambda folder: make_bundle(folder.parent, "echo no numpy >&2; exit 1"), "does not load: no numpy"),
    ],
)
def test_a_bad_bundle_never_replaces_a_good_install(board, tmp_path, key, spoil, words):
    folder = make_bundle(tmp_path / "bad")
    spoil(folder)
    with pytest.raises(InputError, match=words):
        board.installer.install(folder)
    board.send(pack_and_sign(folder, key))
    assert board.start() == "old"
    assert words in board.installation.outcome().detail


def test_a_signed_archive_that_is_no_bundle_or_is_cut_short_is_undone(board, tmp_path, key, bundle):
    other = tmp_path / "other.tar.gz"
    with tarfile.open(other, "w:gz") as tar:
        tar.add(key, "../outside")
    bundle.write_bytes(bundle.read_bytes()[:200])
    for archive in (other, bundle):
        sign(archive, key)
        board.send(archive)
        assert (board.start(), board.installation.outcome().outcome) == ("old", "undone")
    assert not list(board.folder.rglob("outside"))


def test_only_what_the_boxs_key_signed_is_taken(board, tmp_path, bundle):
    with pytest.raises(InputError, match="not what was signed"):
        board.send(bundle, content=bundle.read_bytes()[::-1])
    with bundle.open("ab") as file:
        file.write(b"\0")
    with pytest.raises(InputError, match="not signed with this box's key"):
        board.send(bundle)
    sign(bundle, make_key(tmp_path, "stranger")[0])
    with pytest.raises(InputError, match="not signed with this box's key"):
        board.send(bundle)
    board.installation.key.unlink()
    with pytest.raises(InputError, match="no update key"):
        board.send(bundle)
    assert board.start() == "old" and not list(board.installation.inbox.iterdir())


@pytest.mark.parametrize("changed", ["file", "offer"])
def test_root_checks_again_what_the_daemon_left_for_it(board, bundle, changed):
    board.send(bundle)
    if changed == "file":
        board.installation.offered_file.write_bytes(b"other")
    else:
        board.installation.write(board.installation.read(Offer).model_copy(update={"kind": "config"}))
    assert (board.start(), board.config.read_text()) == ("old", "old")
    assert "signed" in board.installation.outcome().detail


@pytest.mark.parametrize("passes", [True, False])
def test_a_config_is_on_trial_too(board, tmp_path, key, passes):
    board.send(signed_config(tmp_path, key))
    board.start(passes)
    assert board.config.read_text() == CONFIG
    board.start()
    assert board.config.read_text() == (CONFIG if passes else "old")


def test_a_config_that_cannot_be_written_is_not_kept(board, tmp_path, key, monkeypatch):
    def full_disk(path, content):
        if path == board.config:
            raise OSError(28, "No space left on device")
        write_whole(path, content)

    board.send(signed_config(tmp_path, key))
    monkeypatch.setattr("flimcart_firmware.service.updates.installer.write_whole", full_disk)
    board.start()
    board.start()
    assert (board.installation.outcome().outcome, board.config.read_text()) == ("undone", "old")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("CART-0001", "CART-0002", "config of cart CART-0002"),
        ("[gate]", "[gates]", "^gates is not a setting"),
    ],
)
def test_a_wrong_config_is_refused_before_any_restart(board, tmp_path, key, old, new, words):
    with pytest.raises(InputError, match=words):
        board.send(signed_config(tmp_path, key, CONFIG.replace(old, new)))
    assert board.installation.read(Offer) is None


@pytest.mark.parametrize("passes", [True, False])
@pytest.mark.parametrize("way", ["bundle", "config", "install.sh"])
def test_a_cut_at_any_moment_leaves_a_box_that_starts(board, tmp_path, key, bundle, way, passes):
    """A kill leaves what is on disk then. So keep each state that the disk goes through, and start it."""
    config = signed_config(tmp_path, key)
    states = []
    seen = set()

    def keep_state(frame, event, called):
        if event == "c_return" and getattr(called, "__module__", None) in ("posix", "io", "_io"):
            files = [
                Path(top, name) for top, folders, names in os.walk(board.folder) for name in folders + names
            ]
            state = frozenset((path, path.lstat().st_ino, path.lstat().st_size) for path in files)
            if state not in seen:
                seen.add(state)
                states.append(shutil.copytree(board.folder, tmp_path / f"cut{len(seen)}", symlinks=True))

    sys.setprofile(keep_state)
    try:
        if way == "install.sh":
            board.installer.install(tmp_path / "new/flimcart-box")
        else:
            board.send(bundle if way == "bundle" else config)
        board.start(passes)
        board.start(passes)
    finally:
        sys.setprofile(None)
    ends = set()
    for state in map(Board, states):
        assert state.runs in ("old", "new")
        state.start(passes)
        ends.add((state.start(passes), state.config.read_text()))
        assert not state.installation.trial_is_due()
    new = ("old", CONFIG) if way == "config" else ("new", "old")
    assert ends == {("old", "old"), *([new] if passes else [])}
    assert len(states) > 15


@pytest.mark.parametrize(
    ("problem", "state", "heard", "over_usb", "failure"),
    [
        (None, "ready", True, True, None),
        (None, "ready", False, False, None),
        (None, "ready", False, True, "no host reached it"),
        (None, "self_check", True, True, "was not ready"),
        (None, "fault", True, True, "found a fault (interlock)"),
        ("[gate] could not be opened", None, True, True, "could not start: [gate]"),
    ],
)
def test_a_trial_needs_a_ready_cart_that_its_host_can_reach(
    board, monkeypatch, problem, state, heard, over_usb, failure
):
    monkeypatch.setattr(trial, "LIMIT_S", 0.05)
    board.installation.write(Attempt(number=1, kind="config", outcome="on_trial", over_usb=over_usb))
    condition = Condition()
    fault = Fault(cause="interlock", detail="", device_ns=0)
    condition.problem = problem
    condition.host_heard = heard
    condition.status = lambda: SimpleNamespace(state=state, fault=fault if state == "fault" else None)
    trial.judge_trial(board.installation, condition)
    verdict = board.installation.read(Verdict)
    assert (verdict.passed, condition.restart.is_set()) == (not failure, bool(failure))
    assert (failure or "") in verdict.detail
