"""What is known of each patch. Only `Patches`, and the check that it runs, change it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.frame.pallor import Pallor
from flimcart.tracking.patches.grid import Keys, Rows, centres_of
from flimcart.tracking.patches.poses import Poses
from flimcart.tracking.patches.templates import SIDE, Templates
from flimcart.tracking.tissue_view import Flags, Numbers, Places

# Lengths, in texture pixels.
OFF_PX = 3.0  # a patch this far from the mesh, or from where it was expected, has left it
TORN_PX = 8.0  # places this far from agreeing have a tear between them


@dataclass
class PatchTable:
    """Each field has a row for each patch. Lengths are texture pixels."""

    # Which patch it is, and what the scan did there.
    key: Keys
    centre: Places  # in tissue coordinates
    holds_anchor: Flags  # if not, it is only the margin round one
    measured: Flags  # a point has been anchored on it or beside it
    since_measured_s: Numbers
    may_be_rinsed: Flags  # blood may lie on it

    # How it looks.
    first_sighting: Rows  # earlier ones may show other tissue under its key
    template: Templates
    known_share: Numbers  # of the template
    pallor: Pallor  # (n, 4, 3): by quadrant
    pallor_known: Flags  # (n, 4): False until the quadrant has been seen without the beam

    # Where it is.
    pose: Poses
    residual: Places  # from where the mesh puts it to where it is
    mesh_weight: Numbers  # the share of the residual that is taken for noise, and not drawn
    velocity: Places  # each second, beyond that of the view as a whole
    fast: Flags  # flow carries it, in place of that
    checked_at: Places  # its place at the last check
    view_travel: Places  # how far the view as a whole has carried it since
    last_seen_at: Places  # its place at the last check that had it in sight

    # What the last check made of it.
    near_frame: Flags  # in the frame or just outside, and so checked
    score: Numbers
    confirmed: Flags  # it matches, and its neighbours bear that out
    sliding: Flags  # and so do they all, while it moves over the rest of the view
    contradicted_s: Numbers  # spent in plain sight and unlike its template, since it was last shown
    shown: Flags  # (n, 4): by quadrant

    @classmethod
    def blank(cls, keys: Keys) -> Self:
        """Patches that have not been seen yet."""
        count = len(keys)
        return cls(
            key=keys,
            centre=centres_of(keys),
            holds_anchor=np.zeros(count, bool),
            measured=np.zeros(count, bool),
            since_measured_s=np.full(count, np.inf),
            may_be_rinsed=np.zeros(count, bool),
            first_sighting=np.zeros(count, int),
            template=np.zeros((count, SIDE, SIDE), np.int8),
            known_share=np.zeros(count),
            pallor=np.zeros((count, 4, 3), np.uint8),
            pallor_known=np.zeros((count, 4), bool),
            pose=np.full((count, 3), [0, 1, 1j]),
            residual=np.zeros(count, complex),
            mesh_weight=np.zeros(count),
            velocity=np.zeros(count, complex),
            fast=np.zeros(count, bool),
            checked_at=np.zeros(count, complex),
            view_travel=np.zeros(count, complex),
            last_seen_at=np.zeros(count, complex),
            near_frame=np.zeros(count, bool),
            score=np.zeros(count),
            confirmed=np.zeros(count, bool),
            sliding=np.zeros(count, bool),
            contradicted_s=np.zeros(count),
            shown=np.zeros((count, 4), bool),
        )

    def __len__(self) -> int:
        return len(self.key)

    def take(self, rows: Rows) -> Self:
        """A copy of these rows."""
        return type(self)(*(column.take(rows, axis=0) for column in self._columns()))

    def put(self, rows: Rows, other: Self) -> None:
        """Write the rows of `other` over these."""
        for mine, theirs in zip(self._columns(), other._columns(), strict=True):
            mine[rows] = theirs

    def joined(self, other: Self) -> Self:
        """The rows of both, in order of their keys."""
        pairs = zip(self._columns(), other._columns(), strict=True)
        both = type(self)(*(np.concatenate(pair) for pair in pairs))
        return both.take(np.argsort(both.key, kind="stable"))

    def _columns(self) -> Iterable[NDArray[Any]]:
        """Every field, in order."""
        return vars(self).values()
