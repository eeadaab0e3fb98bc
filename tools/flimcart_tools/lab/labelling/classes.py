"""Histology classes, and whether each counts as healthy, as cancer, or not at all."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED
from flimcart_tools.files.names import person_key, plain
from flimcart_tools.files.tables.spreadsheet import Row, read_sheet

NO_CLASS = -1
MAX_CLASSES = 100
COUNTS_AS = {HEALTHY: "healthy", CANCER: "cancer", UNLABELLED: "left out"}

Indices = NDArray[np.int8]
"""Places in a `Classes`, or `NO_CLASS`."""


@dataclass(frozen=True)
class TissueClass:
    name: str
    counts_as: int
    rgb: tuple[int, ...] | None = None  # in a mask


@dataclass(frozen=True)
class Classes:
    """`healthy` and `cancer` are always the first two, so that their indices are their labels."""

    members: tuple[TissueClass, ...] = (TissueClass("healthy", HEALTHY), TissueClass("cancer", CANCER))

    def index(self, name: str) -> int | None:
        keys = [person_key(each.name) for each in self.members]
        return keys.index(person_key(name)) if person_key(name) in keys else None

    def labels(self, indices: Indices) -> NDArray[np.int8]:
        return np.array([*(each.counts_as for each in self.members), UNLABELLED], np.int8)[indices]

    def names(self, indices: Indices) -> list[str]:
        return [self.members[index].name if index >= 0 else "" for index in indices.tolist()]


def read_classes(path: Path | None) -> Classes:
    """A table with the columns `class` and `counts_as`, and for masks `colour`."""
    if path is None:
        return Classes()
    members = list(Classes().members)
    stated = set()
    for row in read_sheet(path, ("class", "counts_as")).rows:
        codes = [code for code, word in COUNTS_AS.items() if plain(word) == plain(row["counts_as"])]
        if not (row["class"] and codes):
            raise row.error("each class has a name, and counts as healthy, cancer or left out")
        member = TissueClass(row["class"], codes[0], _colour(row))
        if person_key(member.name) in stated or (member.rgb and member.rgb in [each.rgb for each in members]):
            raise row.error("its class or its colour is in an earlier row too")
        stated.add(person_key(member.name))
        index = Classes().index(member.name)
        if index is None:
            members.append(member)
        elif member.counts_as == index:
            members[index] = member
        else:
            raise row.error(f"{member.name} can count only as {COUNTS_AS[index]}")
    if len(members) > MAX_CLASSES:
        raise InputError(f"{path}: it is past the limit of {MAX_CLASSES} classes")
    return Classes(tuple(members))


def _colour(row: Row) -> tuple[int, ...] | None:
    text = row["colour"] or row["color"]
    if not text:
        return None
    if re.fullmatch("#[0-9a-fA-F]{6}", text):
        return tuple(bytes.fromhex(text[1:]))
    if re.fullmatch("[0-9]{1,3}", text) and int(text) < 256:
        return (int(text),) * 3
    raise row.error(f"its colour is {text!r:.40}: give it as #rrggbb, or as a grey level of 0 to 255")
