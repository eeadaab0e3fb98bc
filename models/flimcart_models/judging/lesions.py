"""A scan's lesions, from its labels, and how a finding's regions lie on them.

Points labelled cancer are one lesion where they are close, or where no healthy point lies between them. So
a lesion stays whole across the gaps between a hand's passes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, Delaunay, KDTree
from scipy.spatial.distance import pdist

from flimcart_findings import Region
from flimcart_findings.points import Mask, is_cancer
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED

LEAST_TAKEN_IN = 1 / 3  # of a lesion's points, for it to be found
MOST_HEALTHY_TAKEN_IN = 0.5  # of a scan's; a region over that says nothing of where the cancer is
DISK_RADIUS_PX = 7.0  # of the paper's overlay

_CELL_PX = 3.0  # points are merged at this size, which bounds the work where the probe rested
_ALWAYS_JOINED_PX = 20.0
_WIDEST_GAP_PX = 80.0
_FEWEST_OVERLAPPING = 3  # disks, for their average to be more than one isolated call
_POINTS_FOR_TRIANGLES = 4


class Lesion(NamedTuple):
    rows: NDArray[np.int64]  # of its points
    length_px: float  # its greatest dimension, as far as the probe passed over it; NaN with no places
    width_px: float  # of a circle with the area of its points' hull


class Outlined(NamedTuple):
    """How one finding's regions lie on a scan's labels."""

    found: list[bool]  # for each lesion
    true_regions: int
    false_regions: int
    unlabelled_regions: int  # mostly on points with no label, so neither


@dataclass(frozen=True, eq=False)
class Truth:
    """Every point of a scan, with or without a call."""

    places_px: Floats
    pieces: NDArray[np.int64]
    labels: NDArray[np.int8]
    by_scan_order: bool = False  # so the places are not on the tissue, and each pass has its own

    @cached_property
    def lesions(self) -> list[Lesion]:
        """If none of the scan's cancer has a place on the tissue, all of it is one lesion of unknown size."""
        cancer = self.labels == CANCER
        if not cancer.any():
            return []
        known = (self.labels != UNLABELLED) & np.isfinite(self.places_px[:, 0])
        if self.by_scan_order or not (known & cancer).any():
            return [Lesion(np.flatnonzero(cancer), np.nan, np.nan)]
        lesions = []
        for piece in np.unique(self.pieces[known & cancer]):
            rows = np.flatnonzero(known & (self.pieces == piece))
            cancer_rows = rows[cancer[rows]]
            numbers = _lesion_numbers(self.places_px[rows], cancer[rows])
            lesions += [self._lesion(cancer_rows[numbers == number]) for number in np.unique(numbers)]
        return lesions

    def outlined(self, regions: Sequence[Region]) -> Outlined:
        """Sorts the regions into true and false, and says which lesions the true ones take in."""
        healthy = self.labels == HEALTHY
        cancer = self.labels == CANCER
        taken_in = np.zeros(len(self.labels), bool)
        true_regions = 0
        false_regions = 0
        for region in regions:
            inside = region.contains(self.places_px) & (self.pieces == region.piece)
            on_healthy = (inside & healthy).sum()
            on_cancer = (inside & cancer).sum()
            too_wide = on_healthy > max(MOST_HEALTHY_TAKEN_IN * healthy.sum(), on_cancer)
            if on_cancer and not too_wide:
                true_regions += 1
                taken_in |= inside
            elif too_wide or 2 * on_healthy >= inside.sum():
                false_regions += 1
        found = [bool(taken_in[lesion.rows].mean() >= LEAST_TAKEN_IN) for lesion in self.lesions]
        return Outlined(found, true_regions, false_regions, len(regions) - true_regions - false_regions)

    def painted_red(self, scores: Floats) -> Mask:
        """The paper's reading: the points at which its overlay of averaged disks is more cancer than not."""
        red = np.zeros(len(scores), bool)
        shown = ~np.isnan(scores + self.places_px[:, 0])
        for piece in np.unique(self.pieces[shown & is_cancer(scores)]):
            rows = np.flatnonzero(shown & (self.pieces == piece))
            suspects = rows[is_cancer(scores[rows])]
            disks = _disks_over(self.places_px[suspects], self.places_px[rows])
            red_disks = _disks_over(self.places_px[suspects], self.places_px[suspects])
            red[suspects] = (disks >= _FEWEST_OVERLAPPING) & (2 * red_disks > disks)
        return red

    def _lesion(self, rows: NDArray[np.int64]) -> Lesion:
        places_px = self.places_px[rows]
        if len(rows) < _POINTS_FOR_TRIANGLES:
            return Lesion(rows, float(pdist(places_px).max(initial=0)), 0.0)
        # Qhull's "QJ" joggles the places, so that those on one line are not refused.
        hull = ConvexHull(places_px - places_px[0], qhull_options="QJ")
        length_px = float(pdist(places_px[hull.vertices]).max())
        area_px = hull.volume
        return Lesion(rows, length_px, float(2 * np.sqrt(area_px / np.pi)))


def _disks_over(places_px: Floats, centres_px: Floats) -> NDArray[np.int64]:
    """How many of the overlay's disks cover each place."""
    return np.asarray(KDTree(centres_px).query_ball_point(places_px, DISK_RADIUS_PX, return_length=True))


def _lesion_numbers(places_px: Floats, cancer: Mask) -> NDArray[np.int64]:
    """The number of its lesion, for each of these points that is cancer.

    Cells of cancer are joined if they are close, or are neighbours in the triangulation of all the cells.
    """
    cells, cell_of_point = np.unique(np.rint(places_px / _CELL_PX), axis=0, return_inverse=True)
    cells_px = cells * _CELL_PX
    has_cancer = np.bincount(cell_of_point, cancer) > 0
    close_pairs = KDTree(cells_px[has_cancer]).query_pairs(_ALWAYS_JOINED_PX, output_type="ndarray")
    edges = np.flatnonzero(has_cancer)[close_pairs]
    if len(cells) >= _POINTS_FOR_TRIANGLES:
        triangles = Delaunay(cells_px - cells_px[0], qhull_options="QJ").simplices
        edges = np.vstack([edges, triangles[:, [0, 1]], triangles[:, [1, 2]], triangles[:, [0, 2]]])
    starts, ends = edges.T
    lengths_px = np.linalg.norm(cells_px[starts] - cells_px[ends], axis=1)
    joins = has_cancer[starts] & has_cancer[ends] & (lengths_px <= _WIDEST_GAP_PX)
    if np.ptp(cells, axis=0).min() == 0:  # a line has no true triangles, so only cells in a row are joined
        joins &= np.abs(starts - ends) == 1
    graph = coo_array((np.ones(joins.sum()), (starts[joins], ends[joins])), (len(cells), len(cells)))
    _, lesion_of_cell = connected_components(graph, directed=False)
    return np.asarray(lesion_of_cell[cell_of_point[cancer]])
