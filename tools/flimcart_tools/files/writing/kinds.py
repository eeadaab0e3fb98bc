"""How a command knows its own earlier output, which is all that it replaces unasked.

Each function here is a `Kind`, or makes one, for `Outputs.claim`.
"""

import json
import re

from flimcart_tools.files.writing.outputs import Kind, Output

_END_BYTES = 1 << 16
_MAX_JSON_BYTES = 64 << 20


def irreplaceable(output: Output) -> bool:
    """For what cannot be made again: a recording, a model, a calibration, a picture to paint, or labels."""
    return False


def stamped(output: Output) -> bool:
    """For pages, figures, PNG pictures and MP4 videos, which their writers stamp near one end."""
    with output.path.open("rb") as file:
        head = file.read(_END_BYTES)
        file.seek(max(output.path.stat().st_size - _END_BYTES, 0))
        return output.stamp.encode() in head + file.read()


def table_headed(header: str) -> Kind:
    """For a CSV whose whole first line matches this regular expression.

    So a table that someone has added a column to is theirs.
    """

    def kind(output: Output) -> bool:
        with output.path.open(encoding="utf-8", errors="replace") as file:
            return bool(re.fullmatch(header, file.readline(_END_BYTES).rstrip("\n")))

    return kind


def json_with(*keys: str) -> Kind:
    """For a JSON object that has all of these keys."""

    def kind(output: Output) -> bool:
        with output.path.open("rb") as file:
            try:
                found = json.loads(file.read(_MAX_JSON_BYTES))
            except (ValueError, RecursionError):
                return False
        return isinstance(found, dict) and all(key in found for key in keys)

    return kind
