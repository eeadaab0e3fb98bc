"""Which paths a command may write, and how a file comes to stand there."""

import os
import secrets
import shutil
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TextIO

from typer import Option

from flimcart.recording.reader import is_recording
from flimcart.recording.recorder import PRIVATE_MODE
from flimcart_kernel import InputError

Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a file even if it is not this command's own output.")
]

_ANY_WRITE_MODE = 0o222
_USUAL_MODE = 0o666  # less the user's umask
# A draft's name stays short, however long its target's is.
_DRAFT_STEM_CHARACTERS = 40
_DRAFT_SUFFIX_CHARACTERS = 16

Kind = Callable[["Output"], bool]
"""Tells whether the file at an output's path is an earlier result of the same command."""


@dataclass(frozen=True)
class Output:
    """A path that has been checked. `Outputs.claim` makes one."""

    path: Path
    command: str
    kind: Kind
    overwrite: bool
    private: bool = False  # only its owner may read it

    @property
    def stamp(self) -> str:
        """What pages, pictures and videos carry, for the command to know them again."""
        return f"Written by flimcart {self.command}."

    def write_bytes(self, data: bytes) -> None:
        with self.draft() as draft:
            draft.write_bytes(data)

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """A `draft`, open for UTF-8 text whose line ends are left as they are."""
        with self.draft() as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A new path to write. It takes the output's place, synced, unless the block raises."""
        if self.is_stream:
            yield self.path
            return
        target = self.path.resolve()
        draft = _new_draft(target, private=self.private)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        except BaseException as error:
            draft.unlink(missing_ok=True)
            # The user has never heard of the draft, so a failure to write it names the output.
            if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
                raise OSError(error.errno, error.strerror, str(self.path)) from error
            raise
        self._put_in_place(draft, target)

    def _put_in_place(self, draft: Path, target: Path) -> None:
        try:
            self.require_replaceable()  # a file may have come during the work
            with suppress(OSError):
                if self.private:
                    draft.chmod(PRIVATE_MODE)  # a library may have made the file anew
                else:
                    shutil.copymode(target, draft)
            draft.replace(target)
        except (InputError, OSError) as error:
            raise InputError(f"{error}. The result is kept as {draft}") from error
        _sync_folder(target.parent)

    def require_replaceable(self) -> None:
        """Raise `InputError` if something stands at the path that this command may not replace."""
        path = self.path
        if path.is_dir() or path.is_block_device():
            raise InputError(f"{path}: a folder or a disk, where a file name is needed")
        if self.overwrite or not path.is_file() or not path.stat().st_size:
            return
        if not path.stat().st_mode & _ANY_WRITE_MODE:
            raise InputError(f"{path} is read-only: choose another name, or give --overwrite")
        if not self.kind(self):
            raise InputError(
                f"{path} already exists, and `flimcart {self.command}` could not make it again: "
                "choose another name, or give --overwrite"
            )

    @property
    def is_stream(self) -> bool:
        """Whether it is a pipe or a device, which is written in place."""
        return self.path.is_fifo() or self.path.is_char_device()


class Outputs:
    """All that one run of a command writes. Its inputs are never replaced, even with `overwrite`.

    What is `private`, or is made from a recording, is a patient's record, and only its owner may read it.
    """

    def __init__(
        self,
        command: str,
        inputs: Iterable[Path | None] = (),
        *,
        overwrite: bool = False,
        private: bool = False,
    ) -> None:
        self._command = command
        self._overwrite = overwrite
        self._inputs = [path for path in inputs if path]
        self._private = private or any(map(is_recording, self._inputs))
        self._claimed: list[Path] = []

    def claim(self, path: Path, kind: Kind) -> Output:
        """Fail now, not after the work, if `path` cannot or must not be written. Makes its folder."""
        output = Output(path, self._command, kind, self._overwrite, self._private)
        if output.is_stream:
            return output
        if path.exists() and any(each.exists() and path.samefile(each) for each in self._inputs):
            raise InputError(f"{path}: that is one of the inputs; write the result somewhere else")
        # As Windows and macOS compare names.
        folded = Path(unicodedata.normalize("NFC", os.path.realpath(path)).casefold())
        if any(folded.is_relative_to(each) or each.is_relative_to(folded) for each in self._claimed):
            raise InputError(f"{path}: two of the outputs would be written there; give each its own name")
        output.require_replaceable()
        target = Path(os.path.realpath(path))
        try:
            with suppress(FileNotFoundError):
                target.stat()  # fails on a loop of links, or a file in place of a folder
            target.parent.mkdir(parents=True, exist_ok=True)
            _new_draft(target).unlink()
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}") from error
        self._claimed.append(folded)
        return output


def _new_draft(target: Path, *, private: bool = True) -> Path:
    """Make an empty file beside the target. It keeps the suffix, by which libraries choose a format."""
    stem = target.stem[:_DRAFT_STEM_CHARACTERS]
    suffix = target.suffix[:_DRAFT_SUFFIX_CHARACTERS]
    draft = target.with_name(f"{stem}.partial-{secrets.token_hex(4)}{suffix}")
    draft.touch(PRIVATE_MODE if private else _USUAL_MODE, exist_ok=False)
    return draft


def _sync_folder(folder: Path) -> None:
    """Makes the new name last through a power cut. Windows and some shares cannot, and need not."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
