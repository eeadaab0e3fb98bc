"""Name matching for files whose exact spellings are not known."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def plain(name: str) -> str:
    """`name` without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name)).casefold()


def by_plain_name(items: Iterable[tuple[str, T]]) -> dict[str, T]:
    return {plain(name): item for name, item in items}
