"""Tells the kinds of scan apart without loading the libraries that read them."""

from pathlib import Path

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
_HEADER_WITHIN_BYTES = 1 << 14


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def is_points_table(path: Path) -> bool:
    """Whether to read a file as a points table: by its name, or else by a header near its start."""
    if path.suffix.lower() in _TABLE_SUFFIXES:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(_HEADER_WITHIN_BYTES)
    # UTF-16 has a zero byte beside each letter.
    return b"lifetime1" in head.lower().translate(None, b"\0 _")


def holds_lifetimes(path: Path) -> bool:
    """True for a points table or the lab's results, which have no waveforms."""
    return is_matlab(path) or is_points_table(path)
