"""Places on tissue: x, y, and the piece of tissue that they lie on.

Tissue coordinates stay with the tissue as it moves. They are the pixels, at 720p, of the first frame that
showed its site. They do not say which tissue is meant: after a cut, or under a flap, other tissue has the
same x and y. So every place also names its piece. There is a piece for each:

    site    a field of view that unbroken tracking holds together. Its pieces share their x and y.
    scan    counted by `TissueTracker.begin_scan`, since tissue may be cut between scans.
    layer   0 for the tissue first scanned at a place, 1 for tissue that then covered it, and so on.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

UNNAMED = 0  # the piece of bare coordinates, which did not come from a tracker
MAX_SCANS = 1000
MAX_LAYERS = 10

_Numbers = TypeVar("_Numbers", int, NDArray[np.int64])
_JOINS = (np.concatenate, np.stack, np.vstack)


def piece_number(site: int, scan: int, layer: int = 0) -> int:
    """1 for the first piece. The units count layers, the tens to the thousands scans, and the rest sites."""
    return (site * MAX_SCANS + scan) * MAX_LAYERS + layer + 1


def site_of(piece: _Numbers) -> _Numbers:
    """The site, from 0, of a piece or of an array of them."""
    return (piece - 1) // (MAX_SCANS * MAX_LAYERS)


def scan_of(piece: _Numbers) -> _Numbers:
    """The scan, from 0, of a piece or of an array of them."""
    return (piece - 1) // MAX_LAYERS % MAX_SCANS


class Anchor(tuple[float, float]):
    """One place: the tuple (x, y), with its `piece` beside it."""

    piece: int

    def __new__(cls, x: float, y: float, piece: int = UNNAMED) -> Self:
        anchor = super().__new__(cls, (float(x), float(y)))
        anchor.piece = int(piece)
        return anchor

    def __getnewargs__(self) -> tuple[float, float, int]:
        return self[0], self[1], self.piece


class Anchors(np.ndarray[Any, np.dtype[np.float64]]):
    """Many places: an (n, 2) array of x and y, whose `piece` holds a number for each row.

    Picking rows, copying, and joining with `np.concatenate`, `np.stack` or `np.vstack` keep the pieces.
    Arithmetic gives a plain array.
    """

    piece: NDArray[np.int64]

    def __new__(cls, xy: ArrayLike, piece: ArrayLike = UNNAMED) -> Self:
        anchors = np.array(xy, np.float64).view(cls)
        anchors.piece = np.full(anchors.shape[:-1], piece, np.int64)
        return anchors

    def __array_finalize__(self, source: Any) -> None:
        self.piece = np.zeros(self.shape[:-1], np.int64)  # UNNAMED

    def __getitem__(self, index: Any) -> Any:
        values = np.asarray(self)[index]
        if isinstance(index, int) and self.ndim == 2:  # the commonest case, made quick
            return Anchors(values, self.piece[index])
        # Only whole rows, with x before y, are still anchors.
        if np.shape(values)[-1:] != (2,):
            return values
        columns = np.broadcast_to(np.arange(2), self.shape)[index]
        if (columns != np.arange(2)).any():
            return values
        picked = values.view(Anchors)
        picked.piece = np.broadcast_to(self.piece[..., None], self.shape)[index][..., 0].copy()
        return picked

    def __setitem__(self, index: Any, value: Any) -> None:
        np.asarray(self)[index] = value
        if isinstance(value, Anchor | Anchors):
            pieces = np.repeat(self.piece[..., None], 2, axis=-1)
            pieces[index] = np.asarray(value.piece)[..., None]
            self.piece = pieces[..., 0]

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1:
            return iter(np.asarray(self))
        return (Anchors(row, piece) for row, piece in zip(np.asarray(self), self.piece, strict=True))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain

    def __array_function__(
        self, func: Callable[..., Any], types: Iterable[type], args: Iterable[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        if func not in _JOINS or result.ndim != 2 or result.shape[1] != 2:
            return result
        parts, *_ = args
        if any(np.shape(part)[-1:] != (2,) for part in parts):
            return result
        # Parts that were joined side by side, and not row after row, are no longer anchors.
        joined = as_anchors(list(parts))
        return joined if np.array_equal(joined, result, equal_nan=True) else result

    def __reduce__(self) -> tuple[Any, ...]:
        return Anchors, (np.asarray(self), self.piece)

    def __deepcopy__(self, memo: Any) -> "Anchors":
        return self.copy()

    def copy(self, order: Any = "C") -> "Anchors":
        """A copy of the places and of their pieces."""
        return Anchors(self, self.piece)


def as_anchors(places: ArrayLike) -> Anchors:
    """(n, 2) anchors, from one `Anchor`, from `Anchors`, from a list of either, or from bare coordinates."""
    if isinstance(places, Anchor | Anchors):
        return Anchors(np.asarray(places).reshape(-1, 2), np.ravel(places.piece))
    if isinstance(places, list | tuple) and any(isinstance(part, Anchor | Anchors) for part in places):
        xy = []
        pieces = []
        for part in places:
            rows = np.asarray(part, np.float64).reshape(-1, 2)
            xy.append(rows)
            pieces.append(np.full(len(rows), np.ravel(getattr(part, "piece", UNNAMED))))
        return Anchors(np.concatenate(xy), np.concatenate(pieces))
    return Anchors(np.asarray(places, np.float64).reshape(-1, 2))
