"""Progress, notes and result files of the commands."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

from flimcart.recording.reader import is_recording
from flimcart_kernel import InputError


def note(message: str) -> None:
    print(message, file=sys.stderr)


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """The first row is the header."""
    table = Table(*rows[0], title=title or None, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False).print(table)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, and the function that advances it."""
    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda steps: bars.advance(task, steps)


def prepare_output(path: Path, inputs: Iterable[Path | None] = (), *, over_recording: bool = False) -> None:
    """Fail now, not after the work, if `path` is an input, a folder or a recording. Make its folder."""
    if path.is_dir():
        raise InputError(f"{path}: a folder, where a file name is needed")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path}: that is one of the inputs; write the result somewhere else")
    if not over_recording and is_recording(path):
        raise InputError(f"{path}: that is a recording; write the result somewhere else")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """A text file that replaces `path` only once it is whole. A pipe or device is written directly."""
    direct = path.exists() and not path.is_file()
    path = path if direct else path.resolve()
    partial = path if direct else path.with_name(path.name + ".partial")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            yield file
        if not direct:
            partial.replace(path)
    finally:
        if not direct:
            partial.unlink(missing_ok=True)
