"""Histology classes, and whether each counts as healthy, as cancer, or not at all."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED
from flimcart_tools.files.names import person_key, plain

if TYPE_CHECKING:
    from flimcart_tools.files.tables.spreadsheet import Row

NO_CLASS = -1
MAX_CLASSES = 100
COUNTS_AS = {HEALTHY: "healthy", CANCER: "cancer", UNLABELLED: "left out"}

_LABEL_OF_WORD = {plain(word): label for label, word in COUNTS_AS.items()}

Indices = NDArray[np.int8]
"""Places in a `Classes`, or `NO_CLASS`."""


@dataclass(frozen=True)
class TissueClass:
    name: str
    counts_as: int  # one of the keys of `COUNTS_AS`
    rgb: tuple[int, ...] | None = None  # its colour in a mask


@dataclass(frozen=True)
class Classes:
    """`healthy` and `cancer` are always the first two, so that their indices are their labels."""

    members: tuple[TissueClass, ...] = (TissueClass("healthy", HEALTHY), TissueClass("cancer", CANCER))

    @property
    def have_colours(self) -> bool:
        """Whether any class states its colour in a mask."""
        return any(each.rgb for each in self.members)

    def index(self, name: str) -> int | None:
        """The place of the class of this name, in any case or spacing, or None."""
        keys = [person_key(each.name) for each in self.members]
        return keys.index(person_key(name)) if person_key(name) in keys else None

    def labels(self, indices: Indices) -> NDArray[np.int8]:
        """What each of these counts as."""
        labels = [each.counts_as for each in self.members]
        labels.append(UNLABELLED)  # last, where NO_CLASS finds it
        return np.array(labels, np.int8)[indices]

    def names(self, indices: Indices) -> list[str]:
        """Each one's name, which is empty for no class."""
        return [self.members[index].name if index >= 0 else "" for index in indices.tolist()]


def read_classes(path: Path | None) -> Classes:
    """Read a table with the columns `class` and `counts_as`, and for masks `colour`.

    With no path there are only healthy and cancer. Raises `InputError`.
    """
    usual = Classes()
    if path is None:
        return usual
    from flimcart_tools.files.tables.spreadsheet import read_sheet  # it loads polars

    sheet = read_sheet(path, ("class", "counts_as"))
    too_many = InputError(f"{path}: it is past the limit of {MAX_CLASSES} classes")
    if len(sheet) > MAX_CLASSES:
        raise too_many
    members = list(usual.members)
    stated = set()
    for row in sheet.rows:
        member = _tissue_class(row)
        colour_is_taken = member.rgb is not None and member.rgb in [each.rgb for each in members]
        if person_key(member.name) in stated or colour_is_taken:
            raise row.error("its class or its colour is in an earlier row too")
        stated.add(person_key(member.name))
        index = usual.index(member.name)
        if index is None:
            members.append(member)
        elif member.counts_as == index:
            members[index] = member
        else:
            raise row.error(f"{member.name} can count only as {COUNTS_AS[index]}")
    if len(members) > MAX_CLASSES:
        raise too_many
    return Classes(tuple(members))


def _tissue_class(row: "Row") -> TissueClass:
    label = _LABEL_OF_WORD.get(plain(row["counts_as"]))
    if not row["class"] or label is None:
        raise row.error("each class has a name, and counts as healthy, cancer or left out")
    return TissueClass(row["class"], label, _colour(row))


def _colour(row: "Row") -> tuple[int, ...] | None:
    text = row["colour"] or row["color"]
    if not text:
        return None
    if re.fullmatch("#[0-9a-fA-F]{6}", text):
        return tuple(bytes.fromhex(text[1:]))
    if re.fullmatch("[0-9]{1,3}", text) and int(text) <= 255:
        grey = int(text)
        return grey, grey, grey
    raise row.error(f"its colour is {text!r:.40}: give it as #rrggbb, or as a grey level of 0 to 255")
