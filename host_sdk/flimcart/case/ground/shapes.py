"""Plane geometry of outlines, in tissue units. An outline's last corner joins its first."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.tracking.tissue_view import Positions
from flimcart_findings.outlines import contains

PATH_STEP = 7.0  # tissue units

_LEAST_PATH_PLACES = 4
_MAX_CELLS = 512  # across a picture of a shape
_SAMPLES = 24  # across a shape
_SMOOTHING_CELLS = 3  # to each side, along a traced edge
_RIM_TOLERANCE_CELLS = 0.4
_NORMAL_REACH = 2  # places to each side, between which a path's direction is taken


class _Filled(NamedTuple):
    """A picture of all that a path encloses. The cell at (x, y) is the place `corner + cell * (x, y)`."""

    inside: NDArray[np.uint8]
    corner: Positions
    cell: float


def area_of(outline: ArrayLike) -> float:
    """The area inside an outline, in square tissue units."""
    return float(cv2.contourArea(np.asarray(outline, np.float32)))


def even_path(outline: ArrayLike) -> tuple[Positions, NDArray[np.intp]]:
    """An outline in even steps back to its start, and the edge that each step's end lies on."""
    corners = np.asarray(outline)
    corners = np.vstack([corners, corners[:1]])
    across, down = np.diff(corners, axis=0).T
    along = np.append(0, np.cumsum(np.hypot(across, down)))
    stops = np.linspace(0, along[-1], int(along[-1] / PATH_STEP) + _LEAST_PATH_PLACES)
    path = np.column_stack([np.interp(stops, along, axis) for axis in corners.T])
    edges = np.searchsorted(along, stops, side="right") - 1
    return path, edges % len(across)  # the last place is on the first edge again


def rim_of(path: ArrayLike, margin: float = 0.0) -> Positions:
    """The outer edge of all that a closed path encloses, moved outwards by `margin`."""
    inside, corner, cell = _filled(path, margin)
    if margin:
        distance = cv2.distanceTransform(1 - inside, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        inside = (distance <= margin / cell + 0.5).view(np.uint8)
    edges, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    edge = max(edges, key=cv2.contourArea)
    shifts = range(-_SMOOTHING_CELLS, _SMOOTHING_CELLS + 1)
    smooth = np.mean([np.roll(edge, shift, axis=0) for shift in shifts], axis=0, dtype=np.float32)
    rim = cv2.approxPolyDP(np.asarray(smooth), _RIM_TOLERANCE_CELLS, closed=True)
    return np.asarray(rim.reshape(-1, 2) * cell + corner)


def deepest_in(outline: ArrayLike) -> Positions:
    """The place inside an outline that is furthest from its edge."""
    inside, corner, cell = _filled(outline, 0.0)
    depths = cv2.distanceTransform(inside, cv2.DIST_L2, cv2.DIST_MASK_3)
    _, _, _, deepest = cv2.minMaxLoc(depths)
    return np.asarray(np.multiply(deepest, cell) + corner)


def normals_of(path: Positions) -> Positions:
    """At each place of a closed path, a unit step across it, always to the same side."""
    places = path[:-1]
    across, down = (np.roll(places, -_NORMAL_REACH, axis=0) - np.roll(places, _NORMAL_REACH, axis=0)).T
    normals = np.column_stack([down, -across]) / (np.hypot(across, down)[:, None] + 1e-12)
    return np.vstack([normals, normals[:1]])


def samples_in(outline: ArrayLike) -> Positions:
    """Places spread evenly inside an outline, or its corners if it is too thin to hold any."""
    outline = np.asarray(outline, float)
    shares = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    grid = np.stack(np.meshgrid(shares, shares), axis=-1).reshape(-1, 2)
    places = outline.min(axis=0) + grid * np.ptp(outline, axis=0)
    inside = contains(outline, places)
    return np.asarray(places[inside] if inside.any() else outline)


def _filled(path: ArrayLike, margin: float) -> _Filled:
    """A picture of all that a path encloses, with `margin` tissue units of room round it."""
    places = np.asarray(path, float)
    cell = max((np.ptp(places, axis=0).max() + 2 * margin) / _MAX_CELLS, 1.0)
    corner = places.min(axis=0) - margin - 2 * cell
    cells = np.rint((places - corner) / cell).astype(np.int32)
    columns, rows = cells.max(axis=0) + round(margin / cell) + 3
    inside = np.zeros((rows, columns), np.uint8)
    cv2.fillPoly(inside, [cells], (1,))
    return _Filled(inside, corner, cell)
