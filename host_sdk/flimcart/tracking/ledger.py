"""Remembers the piece of each anchor that has been given out.

A caller may well pass anchors through a plain array or a file, which keeps only x and y. They must not then
be located on other tissue that has the same coordinates. Each anchor takes 20 bytes.
"""

import numpy as np
from numpy.typing import ArrayLike

from flimcart.tracking.anchors import UNNAMED, Anchors, as_anchors
from flimcart.tracking.patches.grid import as_places

_MAX_UNSORTED = 4096


class Ledger:
    """New anchors wait in a dictionary, and are merged into sorted arrays a few thousand at a time."""

    def __init__(self) -> None:
        self._latest: dict[complex, int] = {}
        self._places = np.zeros(0, complex)  # the rest, sorted
        self._pieces = np.zeros(0, np.int32)

    def add(self, anchors: Anchors) -> None:
        """Remember the piece of each of these anchors."""
        for place, piece in zip(as_places(anchors).tolist(), anchors.piece.tolist(), strict=True):
            if piece != UNNAMED:
                self._latest[place] = piece
        if len(self._latest) > _MAX_UNSORTED:
            self._merge()

    def name(self, places: ArrayLike) -> Anchors:
        """These places as anchors, with the piece given back to each anchor that has lost it."""
        anchors = as_anchors(places)
        bare = np.flatnonzero(anchors.piece == UNNAMED)
        wanted = as_places(anchors)[bare]
        if len(self._places):
            rows = np.searchsorted(self._places, wanted).clip(max=len(self._places) - 1)
            anchors.piece[bare] = np.where(self._places[rows] == wanted, self._pieces[rows], UNNAMED)
        found = zip(wanted.tolist(), anchors.piece[bare].tolist(), strict=True)
        anchors.piece[bare] = [self._latest.get(place, piece) for place, piece in found]
        return anchors

    def _merge(self) -> None:
        places = np.array(list(self._latest))
        pieces = np.array(list(self._latest.values()))
        order = np.argsort(places)
        rows = np.searchsorted(self._places, places[order])
        self._places = np.insert(self._places, rows, places[order])
        self._pieces = np.insert(self._pieces, rows, pieces[order])
        self._latest.clear()
