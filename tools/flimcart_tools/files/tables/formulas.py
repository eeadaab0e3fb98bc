"""Text that a spreadsheet would run as a formula. A leading apostrophe, its guard, makes it text."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polars import Series

_FORMULA = r"^'*\s*[=+@-]"
_NUMBER = r"^'*\s*[+-][\d.,]+([eE][+-]?\d+)?$"


def as_text(cell: str) -> str:
    """The cell to write so that a spreadsheet shows `cell` and runs nothing."""
    is_formula = re.match(_FORMULA, cell) and not re.match(_NUMBER, cell)
    return "'" + cell if is_formula else cell


def with_guards(cells: "Series") -> "Series":
    """`as_text` for a whole column."""
    formulas = _are_formulas(cells)
    if not formulas.any():
        return cells
    return ("'" + cells).zip_with(formulas, cells).alias(cells.name)


def without_guards(cells: "Series") -> "Series":
    """The reverse of `with_guards`. An apostrophe that guards no formula stays."""
    guarded = cells.str.starts_with("'")
    if not guarded.any():
        return cells
    return cells.str.slice(1).zip_with(guarded & _are_formulas(cells), cells)


def _are_formulas(cells: "Series") -> "Series":
    return cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
