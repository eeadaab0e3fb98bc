"""Carries labels from a picture of the specimen to the cavity, by pairs of landmarks.

The specimen's cut face lay against the cavity, so its picture is usually a mirror image. A rotation, a scale
and a shift are fitted by least squares, with and without the mirror. With six pairs or more a stretch is
tried too, since a specimen shrinks unevenly. What the pairs miss by gives, through Student's t, how far the
fit may be out at any other place. That grows away from the landmarks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats

_COLUMNS = ("cavity_x", "cavity_y", "specimen_x", "specimen_y")
_FEWEST_PAIRS = 3
_FEWEST_TO_STRETCH = 6
_MOST_PAIRS = 1000
_SURE = 0.95  # that a labelled point is on its own side of a straight border
_LEAST_ERROR_PX = 2.0  # of a click, in the cavity's picture
_CLEARLY_BETTER = 0.5  # one fit's error over another's

Terms = Callable[[Floats], Floats]
"""A kind of map that is linear in its parameters. It gives their factors, as [place, x or y, parameter]."""


def _turned(xy: Floats) -> Floats:
    """A rotation, a scale and a shift."""
    x, y = xy.T
    one = np.ones(len(xy))
    zero = np.zeros(len(xy))
    return np.array([[x, -y, one, zero], [y, x, zero, one]]).transpose(2, 0, 1)


def _mirrored(xy: Floats) -> Floats:
    return _turned(xy * (-1, 1))


def _stretched(xy: Floats) -> Floats:
    """Any affine map, mirrored or not."""
    x, y = xy.T
    one = np.ones(len(xy))
    zero = np.zeros(len(xy))
    return np.array([[x, y, one, zero, zero, zero], [zero, zero, zero, x, y, one]]).transpose(2, 0, 1)


@dataclass(frozen=True, eq=False)
class Carrier:
    """The map of one kind that best takes these pixels of the cavity's picture to those of the specimen's."""

    terms: Terms
    cavity_px: Floats
    specimen_px: Floats

    def to_specimen(self, xy_px: Floats) -> Floats:
        return np.asarray(self.terms(xy_px) @ self._parameters)

    def doubt_px(self, xy_px: Floats) -> Floats:
        """How far, in the specimen's pixels, each of the cavity's places may be out in any one direction."""
        from scipy.special import stdtrit  # Student's quantile; scipy.stats is slow to load

        for_x = self.terms(xy_px)[:, 0]
        leverage = np.sum(for_x @ np.linalg.inv(self._design.T @ self._design) * for_x, axis=1)
        return np.asarray(stdtrit(self._freedom, _SURE) * self.error_px * np.sqrt(1 + leverage))

    @property
    def error_px(self) -> float:
        """The standard deviation of a landmark along one axis, in the specimen's pixels."""
        residuals = self.to_specimen(self.cavity_px) - self.specimen_px
        return max(float(np.sqrt(np.sum(residuals**2) / self._freedom)), _LEAST_ERROR_PX * self.zoom)

    @property
    def zoom(self) -> float:
        """The specimen's pixels for one of the cavity's."""
        return float(np.sqrt(abs(self._determinant)))

    @property
    def mirrored(self) -> bool:
        return self._determinant < 0

    @property
    def _determinant(self) -> float:
        origin = self.to_specimen(np.zeros((1, 2)))
        return float(np.linalg.det(self.to_specimen(np.eye(2)) - origin))

    @property
    def _freedom(self) -> int:
        equations, parameters = self._design.shape
        return int(equations - parameters)

    @cached_property
    def _design(self) -> Floats:
        """A row for each landmark's x, and one for its y."""
        return np.concatenate(self.terms(self.cavity_px))

    @cached_property
    def _parameters(self) -> Floats:
        return np.asarray(np.linalg.lstsq(self._design, self.specimen_px.ravel())[0])


def read_landmarks(path: Path) -> Carrier:
    """Read a table with a row for each pair, and fit them. Raises `InputError`."""
    from flimcart_tools.files.tables.spreadsheet import read_sheet  # it loads polars

    sheet = read_sheet(path, _COLUMNS)
    if not _FEWEST_PAIRS <= len(sheet) <= _MOST_PAIRS:
        raise InputError(f"{path}: it has {len(sheet)} pairs, not {_FEWEST_PAIRS} to {_MOST_PAIRS}")
    pairs = sheet.matrix(_COLUMNS)
    try:
        return fit_landmarks(pairs[:, :2], pairs[:, 2:])
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def fit_landmarks(cavity_px: Floats, specimen_px: Floats) -> Carrier:
    """The simplest map that fits these pairs. Raises `InputError` if they cannot tell a mirror image."""
    fits = [Carrier(terms, cavity_px, specimen_px) for terms in (_turned, _mirrored)]
    best, other = sorted(fits, key=lambda fit: fit.error_px)
    if not best.error_px < _CLEARLY_BETTER * other.error_px:
        raise InputError(
            "the pairs fit a mirror image nearly as well as a plain one: "
            "check that each row is one landmark, and spread them so that they are not in a line"
        )
    if len(cavity_px) >= _FEWEST_TO_STRETCH:
        stretched = Carrier(_stretched, cavity_px, specimen_px)
        if stretched.error_px < _CLEARLY_BETTER * best.error_px:
            return stretched
    return best
