"""The square grid of patches on each piece of tissue.

A patch is known by its key: one integer made of its piece, row and column, so that many can be sorted and
looked up at once. Places are complex numbers, x + iy.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.tissue_view import Flags, Places, Positions

Keys = NDArray[np.int64]
Rows = NDArray[np.int64]  # of a table of patches; -1 where there is no such patch

PITCH = 32  # tissue units from one patch to the next
# From a patch to its eight neighbours, row by row.
TO_NEIGHBOURS = PITCH * np.array([-1 - 1j, -1j, 1 - 1j, -1, 1, -1 + 1j, 1j, 1 + 1j])

_SIDE = 2**14  # rows and columns that a key has room for, half of them below zero
_TO_NEIGHBOURS_KEYS = ((TO_NEIGHBOURS.imag * _SIDE + TO_NEIGHBOURS.real) / PITCH).astype(np.int64)
_MAX_DISTANCES = 2**16  # that are worked out at once, so that many places take little memory
_ROW_TYPES = {4: np.uint32, 8: np.uint64}


def as_places(xy: ArrayLike) -> Places:
    """(n,) of x + iy, from (..., 2). It may share memory with `xy`."""
    return np.ascontiguousarray(xy, np.float64).ravel().view(np.complex128)


def as_xy(places: Places) -> Positions:
    """(..., 2), from x + iy. It may share memory with `places`."""
    return np.ascontiguousarray(places, np.complex128)[..., None].view(np.float64)


def as_pixels(places: Places) -> NDArray[np.float32]:
    """(n, 2) in single precision, as OpenCV takes them."""
    return places.astype(np.complex64).reshape(-1, 1).view(np.float32)


def keys_of(piece: int | Keys, tissue: Places) -> Keys:
    """The patch that holds each of these places."""
    row = (tissue.imag / PITCH + _SIDE // 2).clip(0, _SIDE - 1).astype(np.int64)
    column = (tissue.real / PITCH + _SIDE // 2).clip(0, _SIDE - 1).astype(np.int64)
    return np.asarray((piece * _SIDE + row) * _SIDE + column)


def first_key_of(piece: int) -> int:
    """The lowest key that a patch of this piece can have."""
    return piece * _SIDE**2


def pieces_of(keys: Keys) -> Keys:
    """The piece that each patch lies on."""
    return keys // _SIDE**2


def centres_of(keys: Keys) -> Places:
    """The tissue coordinates of each patch's centre."""
    row = keys // _SIDE % _SIDE - _SIDE // 2
    column = keys % _SIDE - _SIDE // 2
    return np.asarray((column + 0.5 + 1j * (row + 0.5)) * PITCH)


def keys_around(keys: Keys, reach: float) -> Keys:
    """(n, many): the patches within `reach` pitches of each, itself included."""
    return np.asarray(keys[:, None] + _key_offsets(reach))


@cache
def _key_offsets(reach: float) -> Keys:
    steps = range(-int(reach), int(reach) + 1)
    return np.array([y * _SIDE + x for x in steps for y in steps if x**2 + y**2 <= reach**2])


def distinct(keys: Keys) -> Keys:
    """Each of these keys once, in order. For a few hundred, `np.unique` takes several times as long."""
    ordered = np.sort(keys, axis=None)
    return np.asarray(ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])])


def nearest_of(places: Places, centres: Places) -> Rows:
    """For each place, the index of the nearest centre."""
    if len(places) == 1 or len(places) * len(centres) <= _MAX_DISTANCES:
        return np.asarray(abs(places[:, None] - centres).argmin(axis=1))
    return np.concatenate([nearest_of(half, centres) for half in np.array_split(places, 2)])


def find(keys: Keys, wanted: Keys) -> Rows:
    """Each wanted key's row among the sorted `keys`."""
    if not len(keys):
        return np.full(wanted.shape, -1)
    rows = keys.searchsorted(wanted)
    return np.where(keys.take(rows, mode="clip") == wanted, rows, -1)


def neighbours_of(keys: Keys) -> Rows:
    """(n, 8): for each of these sorted keys, its neighbours' rows, in the order of TO_NEIGHBOURS."""
    # Direction by direction, the wanted keys are in order too, which is much faster to look up.
    return np.ascontiguousarray(find(keys, keys + _TO_NEIGHBOURS_KEYS[:, None]).T)


def any_in_row(flags: Flags) -> Flags:
    """`flags.any(axis=1)` for rows of 4 or 8."""
    return _rows_as_integers(flags).astype(bool)


def all_in_row(flags: Flags) -> Flags:
    """`flags.all(axis=1)` for rows of 4 or 8."""
    return ~any_in_row(~flags)


def count_in_row(flags: Flags) -> NDArray[np.uint8]:
    """`flags.sum(axis=1)` for rows of 4 or 8."""
    return np.asarray(np.bitwise_count(_rows_as_integers(flags)))


def _rows_as_integers(flags: Flags) -> NDArray[np.unsignedinteger]:
    """Reading each row as one integer is ten times as fast as going along it."""
    return np.ascontiguousarray(flags).view(_ROW_TYPES[flags.shape[1]]).ravel()


def quadrant_of(offsets: Places) -> Rows:
    """0 to 3, row by row, for places this far from a patch's centre."""
    return np.asarray((offsets.imag > 0) * np.uint8(2) + (offsets.real > 0))
