"""What commands show while they work: notes, tables and progress. `rich` is loaded only to draw."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager


def note(message: str) -> None:
    """Tell the user something, apart from the command's result."""
    print(message, file=sys.stderr)


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """Print a table whose first row is its header."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(*rows[0], title=title or None, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows[1:]:
        table.add_row(*row)
    Console(markup=False).print(table)


@contextmanager
def progress(description: str, total: int, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances a bar by some steps. The bar is drawn only on a terminal."""
    if not (shown and sys.stderr.isatty()):
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True)) as bars:
        task = bars.add_task(description, total=total)
        yield lambda steps: bars.advance(task, steps)
