"""What part of a plot was assessed, and the outlines of the rest.

A cell that holds a call is assessed, and so is a narrow gap between such cells. Blood, and stretches that
gave no call, are spread over their own gaps in the same way. The area scanned is all of these, with the bays
in its edge and its holes filled in. What is inside that area, or the cavity, and not assessed gets an
outline.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flimcart_findings.finding import Area, Coverage, Unassessed, Why
from flimcart_findings.geometry.masks import Part, closed, dilated, opened, parts, without_holes
from flimcart_findings.geometry.plots import Plot
from flimcart_findings.geometry.tracing import traced
from flimcart_findings.points import Floats, Integers, Mask, Points

LEAST_STRETCH = 8  # unplaced points in a row, for the tissue that they passed over to matter

_BRIDGED_CELLS = 4  # a gap is assessed from its sides, unless a disc of this radius fits into it
WIDEST_GAP_CELLS = 2 * _BRIDGED_CELLS + 2  # so no limit can be narrower
_USUAL_SPAN_CELLS = 140  # the side of a square as large as the box round a usual cavity
_MOST_NEARNESS = 2  # of the camera, over the usual, that is allowed for with no scale
_BORDER_SHARE = 0.2  # of the span: a bay in the scan's edge is inside it, unless a disc of this radius fits
_LEAST_CELLS = 12  # in an area that is worth an outline
_LEAST_SHARE_FOR_CAUSE = 0.2  # of an unassessed area
_OVERSHOOT_CELLS = 3  # a hand that means to keep inside the cavity's outline strays this far over it
_REFERENCE_CELLS = 480  # a disc 100 px across, or 6 mm


@dataclass(frozen=True, eq=False)
class Survey:
    """Masks over one plot's grid."""

    plot: Plot
    scanned: Mask  # inside the scan's border
    whole: Mask  # the cavity if it is outlined, or else the area scanned
    assessed: Mask
    blood: Mask
    no_call: Mask  # passed over with no call, blood included
    unplaced: Mask  # near where a stretch with no places began and ended

    @classmethod
    def of(cls, plot: Plot, points: Points, called: Mask, has_scale: bool) -> "Survey":
        """Survey a plot. `called` has a row for each of the scan's points."""
        span_cells = np.sqrt(plot.shape[0] * plot.shape[1])
        # With no scale, a scan that fills the picture was seen from near by, and its gaps look wider.
        nearness = 1 if has_scale else np.clip(span_cells / _USUAL_SPAN_CELLS, 1, _MOST_NEARNESS)
        bridged = int(_BRIDGED_CELLS * nearness)

        calls = plot.mask_of(called)
        beside_calls = dilated(calls, 1)
        pools = dilated(closed(plot.mask_of(points.under_blood), 2 * bridged), 2)
        blood = pools & ~beside_calls
        uncalled = dilated(closed(plot.mask_of(~called), bridged), 1)
        no_call = blood | (uncalled & ~beside_calls)
        assessed = dilated(closed(calls, bridged), 1) & ~opened(no_call, 1)
        unplaced = _unplaced_paths(plot, points)

        bay_cells = round(_BORDER_SHARE * min(span_cells, _MOST_NEARNESS * _USUAL_SPAN_CELLS))
        scanned = without_holes(closed(assessed | no_call | unplaced, max(2 * bridged, bay_cells)))
        cavity = plot.cavity_mask()
        whole = scanned if cavity is None else cavity
        return cls(plot, scanned, whole, assessed, blood & ~assessed, no_call & ~assessed, unplaced)

    @property
    def has_reference(self) -> bool:
        """Whether enough was assessed outside the outlined cavity, where tissue is taken to be healthy."""
        outside = self.assessed & ~dilated(self.whole, _OVERSHOOT_CELLS)
        return bool(np.count_nonzero(outside) >= _REFERENCE_CELLS)

    def area_px(self, mask: Mask) -> float:
        """The area, in square pixels, of the cells of `mask` that lie in the whole."""
        return np.count_nonzero(mask & self.whole) * self.plot.cell_px**2

    def borders(self) -> Iterator[Area]:
        """The outer border of each part of the area scanned."""
        for part in parts(self.scanned & (self.whole | self.assessed), _LEAST_CELLS):
            corner = part.corner
            x, y = self.plot.pixels(_place_inside(part.mask) + corner).tolist()
            yield Area(
                outline=self.plot.pixels(traced(without_holes(part.mask)) + corner),
                centre=(x, y),
                diameter=self.plot.diameter_px(part.cells),
                piece=self.plot.piece,
            )

    def unassessed(self) -> Iterator[Unassessed]:
        """Each area of the whole that was not assessed, but for slivers."""
        missed = opened(self.whole & ~self.assessed, 1)
        surrounded = without_holes(missed) & ~missed
        for connected in parts(missed, _LEAST_CELLS):
            may_have_holes = surrounded[connected.box].any()
            for part in _solid_parts(connected) if may_have_holes else [connected]:
                yield self._unassessed(part)

    def _unassessed(self, part: Part) -> Unassessed:
        shape = _shape_of(part.mask.shape, part.mask.tobytes())
        x, y = self.plot.pixels(shape.place_inside + part.corner).tolist()
        return Unassessed(
            outline=self.plot.pixels(shape.outline + part.corner),
            centre=(x, y),
            diameter=self.plot.diameter_px(part.cells),
            piece=self.plot.piece,
            why=self._why(part),
        )

    def _why(self, part: Part) -> Why:
        causes: dict[Why, Mask] = {"blood": self.blood, "no_call": self.no_call, "unplaced": self.unplaced}
        cells = part.cells
        for why, mask in causes.items():
            if np.count_nonzero(mask[part.box] & part.mask) / cells >= _LEAST_SHARE_FOR_CAUSE:
                return why
        return "not_scanned"


def coverage_of(surveys: Sequence[Survey]) -> Coverage:
    """The coverage of the outlined cavities if there are any, and otherwise of all that was scanned."""
    counted = [survey for survey in surveys if survey.plot.cavity_px is not None] or surveys
    whole = sum(survey.area_px(survey.whole) for survey in counted)
    if not whole:
        return Coverage()
    called = sum(survey.area_px(survey.assessed) for survey in counted)
    no_call = sum(survey.area_px(survey.no_call) for survey in counted)
    gaps = max(whole - called - no_call, 0)
    return Coverage(called / whole, no_call / whole, gaps / whole, whole)


def unplaced_stretches(plot: Plot, points: Points) -> Integers:
    """For each unplaced stretch that begins and ends on this plot: its last point before that, by index."""
    is_long_gap = np.diff(plot.rows) > LEAST_STRETCH
    # A gap in this plot's rows may also be a visit to another plot.
    none_placed_between = np.diff(np.cumsum(points.placed)[plot.rows]) == 1
    return np.flatnonzero(is_long_gap & none_placed_between)


class _Shape(NamedTuple):
    """A part's outline and a place inside it, as x and y in cells from the corner of its box."""

    outline: Floats
    place_inside: Floats


@lru_cache(maxsize=128)  # as a scan runs, most of its holes stay as they were
def _shape_of(size: tuple[int, int], cells: bytes) -> _Shape:
    mask = np.frombuffer(cells, bool).reshape(size)
    return _Shape(traced(mask), _place_inside(mask))


def _place_inside(mask: Mask) -> Floats:
    """The middle of the cell that is nearest to the mask's centre of mass, as x and y."""
    rows, columns = np.nonzero(mask)
    mean_row = rows.sum() / len(rows)
    mean_column = columns.sum() / len(rows)
    nearest = ((rows - mean_row) ** 2 + (columns - mean_column) ** 2).argmin()
    return np.array([columns[nearest] + 0.5, rows[nearest] + 0.5])


def _unplaced_paths(plot: Plot, points: Points) -> Mask:
    """The straight way from each unplaced stretch's start to its end, widened."""
    paths = np.zeros(plot.shape, bool)
    gaps = unplaced_stretches(plot, points)
    if not len(gaps):
        return paths
    for start, end in zip(plot.cells[gaps], plot.cells[gaps + 1], strict=True):
        steps = np.abs(end - start).max() + 1
        rows, columns = np.linspace(start, end, steps).round().astype(int).T
        paths[rows, columns] = True
    return dilated(paths, _BRIDGED_CELLS)


def _solid_parts(part: Part) -> Iterator[Part]:
    """The part in pieces that have no holes.

    A small hole is filled. One that is an island of assessed tissue is cut through, so that no outline takes
    that tissue in.
    """
    solid = without_holes(part.mask)
    island = next(parts(solid & ~part.mask, _LEAST_CELLS), None)
    if island is None:
        yield Part(part.box, solid)
        return
    island_rows = island.box[0]
    cut = (island_rows.start + island_rows.stop) // 2
    left, top = part.corner
    for first_row, half in ((top, part.mask[:cut]), (top + cut, part.mask[cut:])):
        for (rows, columns), mask in parts(half):
            own_rows = slice(first_row + rows.start, first_row + rows.stop)
            own_columns = slice(left + columns.start, left + columns.stop)
            yield from _solid_parts(Part((own_rows, own_columns), mask))
