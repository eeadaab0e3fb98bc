"""The places of a points table: in pixels, in mm or in both."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.anchors import Anchors
from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.tables.spreadsheet import Sheet

USUAL_MM_PER_PX = 0.05  # gives pixels to a table that has only mm

_JUMP_PX = 100  # from one row to the next: further than a hand moves


class TablePlaces(NamedTuple):
    xy_px: Floats | None  # NaN where it is unknown
    mm_per_px: dict[int, float]  # of each scan that has a scale
    only_mm: bool
    set_aside: int  # false places


def place_columns(sheet: Sheet, unit: str) -> list[str]:
    """The names of the two columns in this unit, or none. Raises `InputError` if there is only one."""
    names = [name for name in (f"x_{unit}", f"y_{unit}") if sheet.has(name)]
    if len(names) == 1:
        raise InputError(f"{sheet.path}: it needs both x_{unit} and y_{unit}, or neither")
    return names


def table_places(
    sheet: Sheet,
    given_px: Floats | None,
    given_mm: Floats | None,
    scans: NDArray[np.int64],
    lit: NDArray[np.bool_],
) -> TablePlaces:
    """Each row's place in pixels, and each scan's scale. `lit` says which rows have any lifetime."""
    if given_px is not None:
        xy_px = given_px
    elif given_mm is not None:
        xy_px = given_mm / USUAL_MM_PER_PX
    else:
        return TablePlaces(None, {}, only_mm=False, set_aside=0)
    xy_px[np.isnan(xy_px).any(axis=1)] = np.nan
    mm_per_px = {} if given_mm is None else _scales(xy_px, given_mm, scans)
    false = _false_places(xy_px, lit)
    xy_px[false] = np.nan
    # A lab's own column of that name may hold anything.
    if sheet.has("piece") and sheet.text("piece").str.contains(r"^\d{0,9}$").all():
        (pieces,) = sheet.numbers("piece", gaps=True)
        xy_px = Anchors(xy_px, np.nan_to_num(pieces))
    return TablePlaces(xy_px, mm_per_px, only_mm=given_px is None, set_aside=len(false))


def _scales(xy_px: Floats, xy_mm: Floats, scans: NDArray[np.int64]) -> dict[int, float]:
    """Each scan's mm for one pixel: the ratio of its places' spreads in the two units."""
    both = np.isfinite(xy_px + xy_mm).all(axis=1)
    numbers, firsts, groups = np.unique(scans[both], return_index=True, return_inverse=True)
    counts = np.bincount(groups)

    def squared_spreads(xy: Floats) -> Floats:
        total = np.zeros(len(numbers))
        for values in xy[both].T:
            # Counted from a scan's first place, a scan that never moved has a spread of exactly 0.
            values = values - values[firsts][groups]
            means = np.bincount(groups, values) / counts
            total += np.bincount(groups, (values - means[groups]) ** 2)
        return total

    spreads = zip(numbers.tolist(), squared_spreads(xy_mm), squared_spreads(xy_px), strict=True)
    return {scan: float(np.sqrt(in_mm / in_px)) for scan, in_mm, in_px in spreads if in_mm and in_px}


def _false_places(xy_px: Floats, lit: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The rows whose place is a beam finder's mistake.

    With the probe off the tissue, a finder settles on something else, often a corner. So the path is cut at
    each jump, and the places of a stretch that holds no lifetime at all are false.
    """
    if lit.all():
        return np.empty(0, np.intp)
    placed = np.flatnonzero(np.isfinite(xy_px[:, 0]))
    jumps = np.hypot(np.diff(xy_px[placed, 0]), np.diff(xy_px[placed, 1])) > _JUMP_PX
    if not jumps.any():
        return np.empty(0, np.intp)
    stretches = np.concatenate([[0], np.cumsum(jumps)])
    stretch_is_lit = np.bincount(stretches, lit[placed]) > 0
    return np.asarray(placed[~stretch_is_lit[stretches]])
