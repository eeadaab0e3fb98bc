"""Numbers from cells of text, with a decimal point or comma, and perhaps with their thousands marked."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats

# Could be a whole number in groups of three digits, or have three decimals.
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_NO_VALUE = r"(?i)^(|nan|n/?a|null|none|[+-]?inf|[-–—]|#n/a|#[a-z/0]+!)$"
_SPACING = "[ '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_ANY_MARK = "[.,．，]"  # with the full-width forms


def parse_numbers(texts: pl.Series, decimal: str, *, gaps: bool) -> tuple[Floats, NDArray[np.intp]]:
    """The numbers, NaN where there is none, and the rows whose text is not a finite number.

    With `gaps`, a cell that is empty or says that it has no value is NaN, and is not among those rows.
    """
    values = _floats(texts) if decimal == "." else np.full(len(texts), np.nan)
    others = np.flatnonzero(~np.isfinite(values))
    if not others.size:
        return values, others
    tidied = _tidy(texts.gather(others))
    values[others] = _floats(_with_a_point(tidied, decimal))
    bad = ~np.isfinite(values[others])
    values[others[bad]] = np.nan
    if gaps:
        bad &= ~tidied.str.contains(_NO_VALUE).to_numpy()
    return values, others[bad]


def shown_decimal_mark(texts: pl.Series, *, counts: bool) -> str | None:
    """The decimal mark, from the first cell that can be read only one way. None if there is no such cell.

    `counts` says that they are whole numbers, so that 1,234 can only be in thousands.
    """
    marked = _tidy(texts.filter(texts.str.contains(_ANY_MARK)))
    either_way = marked.str.contains(_EITHER_WAY)
    if counts:
        grouped = marked.filter(either_way & ~marked.str.ends_with("000"))
        if len(grouped):
            return _other_mark(_marks_in(grouped[0])[-1])
    one_way = marked.filter(~either_way)
    if not len(one_way):
        return None
    marks = _marks_in(one_way[0])
    last_is_repeated = marks.count(marks[-1]) > 1
    return _other_mark(marks[-1]) if last_is_repeated else marks[-1]


def first_in_doubt(texts: pl.Series, separator: str) -> int | None:
    """The first row that may have decimals or thousands, in a column that shows no decimal mark.

    A point is taken as decimal, except between semicolons: those come from countries with a decimal comma.
    """
    marked = texts.str.contains(_ANY_MARK if separator == ";" else "[,，]").arg_true()
    in_doubt = marked.filter(_tidy(texts.gather(marked)).str.contains(_EITHER_WAY))
    return int(in_doubt[0]) if len(in_doubt) else None


def _marks_in(text: str) -> list[str]:
    return re.findall("[.,]", text)


def _other_mark(mark: str) -> str:
    return "," if mark == "." else "."


def _tidy(texts: pl.Series) -> pl.Series:
    """With ASCII digits and signs, and no spaces or apostrophes between the thousands."""
    unspaced = texts.str.normalize("NFKC").str.replace_all(_SPACING, "")
    return unspaced.str.replace("\N{MINUS SIGN}", "-", literal=True)


def _with_a_point(texts: pl.Series, decimal: str) -> pl.Series:
    """With a decimal point and no thousands' marks. A cell that has one out of place becomes null."""
    grouping = _other_mark(decimal)
    text = pl.first()
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+([{decimal}]\d*)?$")
    bare = text.str.replace_all(grouping, "", literal=True).str.replace(decimal, ".", literal=True)
    sound = grouped | ~text.str.contains(grouping, literal=True)
    return texts.to_frame().select(pl.when(sound).then(bare)).to_series()


def _floats(texts: pl.Series) -> Floats:
    return np.array(texts.cast(pl.Float64, strict=False).to_numpy())
