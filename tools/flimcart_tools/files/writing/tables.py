"""CSV and JSON results."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from flimcart_tools.files.tables.formulas import as_text
from flimcart_tools.files.writing.outputs import Output

Rows = Iterable[Iterable[object]]


@contextmanager
def csv_writer(output: Output, header: Sequence[str]) -> Iterator[Callable[[Rows], None]]:
    """Gives a function that adds rows. None is an empty cell, and no text becomes a formula."""
    with output.text() as file:
        writer = csv.writer(file, lineterminator="\n")

        def add(rows: Rows) -> None:
            writer.writerows(
                [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
            )

        add([header])
        yield add


def write_csv(output: Output, header: Sequence[str], rows: Rows) -> None:
    with csv_writer(output, header) as add:
        add(rows)


def write_json_rows(output: Output, value: dict[str, object]) -> None:
    """Write an object whose lists get a line for each item. That is shorter and faster than indenting."""
    members = []
    for key, member in value.items():
        if isinstance(member, list) and member:
            text = "[\n    " + ",\n    ".join(map(json.dumps, member)) + "\n  ]"
        else:
            text = json.dumps(member)
        members.append(f"  {json.dumps(key)}: {text}")
    output.write_bytes(("{\n" + ",\n".join(members) + "\n}\n").encode())


def write_json(output: Output, value: object) -> None:
    output.write_bytes((json.dumps(value, indent=2) + "\n").encode())
