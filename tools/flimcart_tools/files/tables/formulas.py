"""Text that a spreadsheet would run as a formula. A leading apostrophe makes it text."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polars import Series

_FORMULA = r"^'*\s*[=+@-]"
_NUMBER = r"^'*\s*[+-][\d.,]+([eE][+-]?\d+)?$"


def as_text(cell: str) -> str:
    """The cell to write so that a spreadsheet shows `cell` and runs nothing."""
    return "'" + cell if re.match(_FORMULA, cell) and not re.match(_NUMBER, cell) else cell


def with_guards(cells: "Series") -> "Series":
    """`as_text` for a whole column."""
    formulas = _are_formulas(cells)
    return ("'" + cells).zip_with(formulas, cells).alias(cells.name) if formulas.any() else cells


def without_guards(cells: "Series") -> "Series":
    guarded = cells.str.starts_with("'")
    return cells.str.slice(1).zip_with(guarded & _are_formulas(cells), cells) if guarded.any() else cells


def _are_formulas(cells: "Series") -> "Series":
    return cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
