"""Root's part of an update. install.sh and `flimcart update` both end here.

`kept` names the last release that passed a trial, and `current` the one to start. Before each start the
kept release runs `settle`. Each step is recorded before it is taken, and can be taken twice, so whatever
moment a cut comes at, the next `settle` leaves the old version or a new one that has passed.
"""

import fcntl
import hashlib
import os
import secrets
import shutil
import stat
import tarfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flimcart_firmware.service.durable import move, point_link, write_whole
from flimcart_firmware.service.updates.installation import Attempt, Installation, Offer, this_release
from flimcart_firmware.service.updates.release import check_release
from flimcart_firmware.service.updates.signature import load_key, require_signed
from flimcart_kernel import InputError

_OUTCOME_S = 300.0
_LOOK_S = 0.2


class Installer:
    def __init__(self, installation: Installation, config: Path) -> None:
        self._installation = installation
        self._config = config
        self._previous_config = config.with_name(f"{config.name}.previous")
        self._releases = installation.home / "releases"
        self._scratch = self._releases / "partial"
        self._kept = installation.home / "kept"
        self._current = installation.home / "current"

    def install(self, bundle: Path, key: Path | None = None) -> None:
        """Install an unpacked bundle. It is on trial at the next start, unless it is the first."""
        if key:
            load_key(key)
        with self._working():
            shutil.copytree(bundle, self._scratch / "flimcart-box", ignore=shutil.ignore_patterns("*.pyc"))
            release = self._admit()
            self._conclude()
            attempt = Attempt(
                number=secrets.randbits(62),
                kind="firmware",
                outcome="waiting",
                release=release,
                over_usb=False,
            )
            if not self._kept.exists():
                point_link(self._kept, Path("releases", release))
                attempt.outcome = "kept"
            self._installation.remove(Offer)
            self._installation.write(attempt)
            point_link(self._current, Path("releases", release))
            if key:
                write_whole(self._installation.key, key.read_bytes())

    def settle(self) -> None:
        """Before each start: end the last start's trial, then begin any that waits."""
        with self._working():
            self._conclude()
            self._prune()
            attempt = self._installation.read(Attempt)
            offer = self._installation.read(Offer)
            if attempt and attempt.outcome == "waiting":
                self._begin_trial(attempt)
            elif offer:
                self._take(offer)
            self._installation.offered_file.unlink(missing_ok=True)

    def await_outcome(self) -> None:
        """Returns once the update is kept, and raises InputError once it is not."""
        deadline_s = time.monotonic() + _OUTCOME_S
        while True:
            update = self._installation.outcome()
            if update is None or update.outcome == "kept":
                return
            if update.outcome == "undone":
                raise InputError(f"the old version is back, because {update.detail}")
            if time.monotonic() > deadline_s:
                raise InputError("the trial has not ended: see `journalctl -u flimcartd`")
            time.sleep(_LOOK_S)

    def _take(self, offer: Offer) -> None:
        # Undone until proved otherwise, so that a file which crashes this step is tried only once.
        attempt = Attempt(
            number=offer.attempt,
            kind=offer.kind,
            outcome="undone",
            detail="the box was stopped as it unpacked",
        )
        self._installation.write(attempt)
        self._installation.remove(Offer)
        try:
            copy = self._verified_copy(offer)
            if offer.kind == "firmware":
                with tarfile.open(copy) as archive:
                    archive.extractall(self._scratch, filter="data")
                attempt.release = self._admit()
            else:
                present_config = self._config.read_bytes() if self._config.exists() else b""
                write_whole(self._previous_config, present_config)
        except (InputError, OSError, tarfile.TarError, EOFError, zlib.error) as error:
            self._installation.write(attempt.model_copy(update={"detail": " ".join(str(error).split())}))
            return
        self._begin_trial(attempt)
        if offer.kind == "config":
            try:
                write_whole(self._config, copy.read_bytes())
            except OSError as error:  # or the old config would pass the new one's trial
                self._installation.write(
                    attempt.model_copy(update={"detail": f"it could not be saved: {error}"})
                )

    def _verified_copy(self, offer: Offer) -> Path:
        """The daemon can write to the inbox, so root trusts only what it has copied and checked itself."""
        require_signed(offer, self._installation)
        copy = Path(shutil.copyfile(self._installation.offered_file, self._scratch / "update"))
        with copy.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != offer.sha256:
                raise InputError("what arrived is not what was signed")
        return copy

    def _admit(self) -> str:
        """Check the bundle in the scratch folder, and make it a release. Returns that release's name."""
        folder = self._scratch / "flimcart-box"
        if folder.is_dir():
            for path in (folder, *folder.rglob("*")):
                is_executable = path.stat().st_mode & stat.S_IXUSR
                path.chmod(0o755 if is_executable else 0o644)
        check_release(folder)
        os.sync()
        name = secrets.token_hex(4)
        move(folder, self._releases / name)
        return name

    def _begin_trial(self, attempt: Attempt) -> None:
        self._installation.write(attempt.model_copy(update={"outcome": "on_trial", "detail": ""}))
        if attempt.kind == "firmware":
            point_link(self._current, Path("releases", attempt.release))

    def _conclude(self) -> None:
        """Keep the update that was on trial if it passed, and otherwise undo it."""
        attempt = self._installation.read(Attempt)
        if attempt is None or attempt.outcome != "on_trial":
            return
        verdict = self._installation.verdict_on(attempt)
        if verdict and verdict.passed:
            attempt.outcome = "kept"
            if attempt.kind == "firmware":
                point_link(self._kept, Path("releases", attempt.release))
        else:
            attempt.outcome = "undone"
            attempt.detail = verdict.detail if verdict else "it stopped before it had passed its self-check"
            point_link(self._current, self._kept.readlink())
            if attempt.kind == "config":
                write_whole(self._config, self._previous_config.read_bytes())
        self._installation.write(attempt)

    def _prune(self) -> None:
        """Delete each release that is not kept, current, running or waiting."""
        wanted = {self._kept.readlink().name, self._current.resolve().name, self._scratch.name}
        running = this_release()
        if running:
            wanted.add(running.name)
        attempt = self._installation.read(Attempt)
        if attempt and attempt.outcome == "waiting":
            wanted.add(attempt.release)
        for folder in self._releases.iterdir():
            if folder.name not in wanted:
                shutil.rmtree(folder)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Hold the installation's lock, with an empty scratch folder."""
        umask = os.umask(0o022)  # the daemon reads what root writes here
        self._installation.inbox.mkdir(parents=True, exist_ok=True)
        with (self._installation.home / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            shutil.rmtree(self._scratch, ignore_errors=True)
            try:
                self._scratch.mkdir(parents=True)
                yield
            finally:
                shutil.rmtree(self._scratch, ignore_errors=True)
                os.umask(umask)
