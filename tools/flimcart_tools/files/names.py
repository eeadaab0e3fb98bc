"""Name matching for files whose exact spellings are not known."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")


@lru_cache(1024)
def plain(name: str) -> str:
    """`name` without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name)).casefold()


def by_plain_name(items: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A dict of these pairs, whose keys are `plain`."""
    return {plain(name): item for name, item in items}


def person_key(name: str) -> str:
    """A key that is equal for names that differ only in case, spacing or Unicode composition."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    # Folding the case may take a letter apart again.
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def patient_key(name: str) -> str:
    """As `person_key`, but 007, 7 and 7.0 are one: spreadsheets drop zeros, and pandas adds a point."""
    key = person_key(name)
    number = whole_number(key)
    return key if number is None else str(number)


def whole_number(cell: str) -> int | None:
    """The number in a cell such as 7, 007 or 7.0, or None."""
    found = re.fullmatch(r"(\d{1,18})([.,]0)?", cell)
    return int(found[1]) if found else None
