"""A map's points as rows of one array, which only ever grows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.anchors import UNNAMED, Anchor, Anchors
from flimcart_protocol.codes import PointStatus
from flimcart_protocol.messages import Measurement

MAX_CHANNELS = 4

# Recordings store these bytes as they are, so any change needs a new `stored.VERSION`.
# A value that a point lacks is NaN: its place if it is unplaced, its score if it has no call.
ROW = np.dtype(
    [
        ("scan", "<u4"),  # these two are the cart's numbers for it, or 0 if it did not come from a cart
        ("index", "<u4"),
        ("xy", "<f8", 2),
        ("piece", "<i8"),
        ("score", "<f8"),
        ("blood", "?"),
        ("channels", "u1"),
        ("lifetimes_ns", "<f4", MAX_CHANNELS),
        ("intensities", "<f4", MAX_CHANNELS),
        ("snr_db", "<f4", MAX_CHANNELS),
    ]
)
Rows = NDArray[np.void]

_NUMBERS = 2**32  # that a row can hold for its scan and its index
_NO_PLACE = (math.nan, math.nan)
_NO_VALUES = (math.nan,) * MAX_CHANNELS
_FIRST_ROOM = 1024  # rows


class Row(NamedTuple):
    """One point's values, in the order of `ROW`'s fields. A list of them makes an array in one step."""

    scan: int
    index_in_scan: int
    xy: Sequence[float]
    piece: int
    score: float
    blood: bool
    channels: int
    lifetimes_ns: Sequence[float]
    intensities: Sequence[float]
    snr_db: Sequence[float]

    @classmethod
    def of(cls, point: Measurement, anchor: Anchor | None) -> "Row":
        """A cart's point, at its place if it has one."""
        return cls(
            scan=(point.scan or 0) % _NUMBERS,
            index_in_scan=(point.index or 0) % _NUMBERS,
            xy=_NO_PLACE if anchor is None else anchor,
            piece=UNNAMED if anchor is None else anchor.piece,
            score=_score_or_nan(point.score),
            blood=point.status == PointStatus.BLOOD,
            channels=min(len(point.lifetimes_ns), MAX_CHANNELS),
            lifetimes_ns=_by_channel(point.lifetimes_ns),
            intensities=_by_channel(point.intensities or ()),
            snr_db=_by_channel(point.snr_db or ()),
        )


def as_rows(rows: Sequence[Row]) -> Rows:
    return np.array(list(rows), ROW)


def make_row(
    place: Anchors,
    score: float | None,
    lifetimes_ns: ArrayLike = (),
    intensities: ArrayLike = (),
    snr_db: ArrayLike = (),
    *,
    blood: bool = False,
) -> Rows:
    """An array of one row, for a point that did not come from a cart. `place` has one anchor."""
    row = Row(
        scan=0,
        index_in_scan=0,
        xy=np.ravel(place).tolist(),
        piece=place.piece.item(),
        score=_score_or_nan(score),
        blood=blood,
        channels=min(np.size(lifetimes_ns), MAX_CHANNELS),
        lifetimes_ns=_by_channel(np.ravel(lifetimes_ns).tolist()),
        intensities=_by_channel(np.ravel(intensities).tolist()),
        snr_db=_by_channel(np.ravel(snr_db).tolist()),
    )
    return as_rows([row])


def _score_or_nan(score: float | None) -> float:
    return score if score is not None and math.isfinite(score) else math.nan


def _by_channel(values: Sequence[float]) -> tuple[float, ...]:
    """One value for each of a row's channels: NaN for those that the point lacks."""
    return (*values, *_NO_VALUES)[:MAX_CHANNELS]


def is_placed(rows: Rows) -> NDArray[np.bool_]:
    """Whether each row has a place."""
    return np.asarray(np.isfinite(rows["xy"][:, 0]))


def placed_anchors(rows: Rows) -> Anchors:
    """The places of those rows that have one."""
    placed = is_placed(rows)
    return Anchors(rows["xy"][placed], rows["piece"][placed])


def channels_of(rows: Rows) -> int:
    """The most channels that any of the rows has."""
    return int(rows["channels"].max(initial=0))


class PointRows:
    """A row is never changed once it is added, so any thread may keep and read what `all` gave it."""

    def __init__(self) -> None:
        self._store = np.zeros(_FIRST_ROOM, ROW)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def append(self, rows: Rows) -> None:
        end = self._count + len(rows)
        if end > len(self._store):
            larger = np.zeros(2 * end, ROW)
            larger[: self._count] = self.all()
            self._store = larger
        self._store[self._count : end] = rows
        self._count = end

    def all(self) -> Rows:
        """Every row so far, read-only and not copied."""
        rows = self._store[: self._count]
        rows.flags.writeable = False
        return rows
