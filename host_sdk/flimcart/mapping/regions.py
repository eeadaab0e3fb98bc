"""Connected suspicious regions: where cancer calls gather more than chance would gather them.

A region has a high share of cancer calls throughout. Somewhere in it, either the lifetimes stand out from
the rest of the scan, or the calls are all but unanimous over a wide area.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.mapping.tissue_map import (
    CALLED,
    CANCER,
    CELL,
    LIFETIME,
    MAX_CHANNELS,
    MEASURED,
    SCORE,
    TILE,
    TileKey,
    TissueMap,
)
from flimcart.tracking.tissue_view import Positions

Plane = NDArray[np.floating]
Mask = NDArray[np.bool_]

SCALE = 1.8  # cells: the standard deviation of a neighbourhood, which suits a patch 60 px across
MARGIN = 4  # cells
MIN_CELLS = 6  # visited in a neighbourhood, for it to count
MIN_SHARE = 0.4  # of cancer calls; twice what healthy tissue draws at the default specificity
CONTRAST = 12.0  # times the healthy tissue's median χ²
UNANIMOUS = 0.95
MIN_REFERENCE_CELLS = 100
LIFETIME_NOISE_NS = 0.03


@dataclass(frozen=True, eq=False)
class Region:
    """Lengths are tissue units, which are pixels at 720p. `TissueTracker.locate` takes the positions."""

    centre: tuple[float, float]
    diameter: float  # of a circle of the same area
    points: int  # called points inside it
    cancer_points: int
    mean_score: float
    lifetimes_ns: tuple[float, ...]  # each channel's mean
    outline: Positions


def find_regions(tissue_map: TissueMap) -> list[Region]:
    """The regions, largest first."""
    regions = [region for keys in _clusters(set(tissue_map.tiles)) for region in _search(tissue_map, keys)]
    return sorted(regions, key=lambda region: -region.diameter)


def _search(tissue_map: TissueMap, keys: list[TileKey]) -> Iterator[Region]:
    side, first = TILE // CELL, np.min(keys, axis=0)
    columns, rows = (np.max(keys, axis=0) - first + 1) * side + 2 * MARGIN
    sums = np.zeros((rows, columns, LIFETIME + MAX_CHANNELS), np.float32)
    for key in keys:
        left, top = (key - first) * side + MARGIN
        sums[top : top + side, left : left + side] = tissue_map.tiles[key].cells.transpose(1, 2, 0)
    # Each visited cell counts once, so a probe that rests on one odd spot adds no evidence.
    visited = (sums[..., CALLED] > 0).astype(np.float32)
    cancer = sums[..., CANCER] / np.maximum(sums[..., CALLED], 1)
    lifetimes = sums[..., LIFETIME:] / np.maximum(sums[..., MEASURED, None], 1)

    weight = _near(visited) + 1e-6
    cells = 4 * np.pi * SCALE**2 * weight**2 / (_near(visited, SCALE / np.sqrt(2)) + 1e-6)  # in effect
    share = _near(cancer) / weight
    supported = (cells >= MIN_CELLS) & (_near(visited, SCALE / 2) > 0.04)
    suspicious = supported & (share > MIN_SHARE)
    if not suspicious.any():
        return
    contrast = _contrast(lifetimes, visited > 0, weight, cells, supported & (share <= 0.5))
    wide = _near(visited, 1.5 * SCALE)
    unanimous = (_near(cancer, 1.5 * SCALE) > UNANIMOUS * wide) & (cells > 2 * MIN_CELLS)
    inside = suspicious & ((contrast > CONTRAST / 2) | (share > 0.9))
    labels = cv2.connectedComponents(inside.view(np.uint8))[1]
    for label in np.unique(labels[inside & ((contrast > CONTRAST) | unanimous)]):
        yield _describe(labels == label, sums, first * TILE - MARGIN * CELL)


def _contrast(lifetimes: Plane, visited: Mask, weight: Plane, cells: Plane, healthy: Mask) -> Plane:
    """How far each neighbourhood's lifetimes are from this scan's healthy tissue, as a χ² over its median.

    Patients differ by more than a small patch differs from its surroundings, so the calls alone cannot tell
    a patch from a patient whose healthy tissue draws many false calls.
    """
    reference = np.flatnonzero(healthy & visited)
    if len(reference) < MIN_REFERENCE_CELLS:
        return np.zeros_like(weight)
    reference = reference[:: len(reference) // 1000 + 1]
    local = _near(lifetimes) / weight[..., None]
    sample = lifetimes.reshape(-1, MAX_CHANNELS)[reference]
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    whiten = (axes / np.sqrt(variances + LIFETIME_NOISE_NS**2)).T.astype(np.float32)
    distance = cv2.transform(local - np.median(sample, axis=0), whiten)
    chi_squared = np.einsum("ijk,ijk->ij", distance, distance) * cells
    return np.asarray(chi_squared / max(float(np.median(chi_squared.ravel()[reference])), 1), np.float32)


def _describe(inside: Mask, sums: Plane, corner: NDArray[np.int64]) -> Region:
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    padded = np.pad(inside[top : top + height, left : left + width], 2).astype(np.float32)
    smooth = cv2.GaussianBlur(cv2.resize(padded, None, fx=CELL / 2, fy=CELL / 2), (0, 0), CELL / 2)
    contours = cv2.findContours(
        (smooth > 0.4 * smooth.max()).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )[0]
    outline = cv2.approxPolyDP(max(contours, key=len), 0.6, closed=True).reshape(-1, 2) * 2 + 0.5
    x, y = corner + (np.argwhere(inside).mean(axis=0)[::-1] + 0.5) * CELL - 0.5
    total = sums[inside].sum(axis=0)
    return Region(
        centre=(float(x), float(y)),
        diameter=float(2 * CELL * np.sqrt(inside.sum() / np.pi)),
        points=round(total[CALLED]),
        cancer_points=round(total[CANCER]),
        mean_score=float(total[SCORE] / max(total[CALLED], 1)),
        lifetimes_ns=tuple(float(each / total[MEASURED]) for each in total[LIFETIME:] if each),
        outline=outline + corner + np.array([left - 2, top - 2]) * CELL,
    )


def _near(plane: Plane, scale: float = SCALE) -> Plane:
    size = 2 * round(2.5 * scale) + 1
    return np.asarray(
        cv2.GaussianBlur(plane, (size, size), scale, borderType=cv2.BORDER_CONSTANT), np.float32
    )


def _clusters(keys: set[TileKey]) -> Iterator[list[TileKey]]:
    """Groups of tiles that touch."""
    while keys:
        cluster = [keys.pop()]
        for i, j in cluster:
            touching = keys & {(i + di, j + dj) for di in (-1, 0, 1) for dj in (-1, 0, 1)}
            keys -= touching
            cluster += touching
        yield cluster
