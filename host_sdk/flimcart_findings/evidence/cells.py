"""Averages a plot's called points in cells, each with the weight that its points deserve.

First the points are cleaned: a row that repeats the last is one measurement with it, and a wild reading is
drawn in towards its neighbours. Each is then worth more or less than the usual point by its signal-to-noise
ratio. A cell's weight levels off as its points add up, because they all see the same speck of texture.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flimcart_findings.geometry.masks import dilated
from flimcart_findings.geometry.plots import Plot
from flimcart_findings.points import Floats, Integers, Mask, Points, log_light_of
from flimcart_findings.rule import Features

SAMPLED_STEPS = 500  # from one point to the next: enough for their median

_WILD_STEPS = 2.0  # median steps between points: how far one may lie from its neighbours in the scan
_NEIGHBOURHOOD = 5  # points, whose median a reading is held near
_HALF_WEIGHT_POINTS = 2.0  # a cell's weight never passes 1, so a resting probe adds no evidence
_DB_TO_HALVE_VARIANCE = 5.0  # as on the measured specimen
_WORTH_RANGE_BITS = (-4, 1)  # a point is worth from a sixteenth of the usual one to twice it
_FILM_REACH_CELLS = 5  # blood thins out beyond where it can be told, and still tints the light there


@dataclass(frozen=True, eq=False)
class Cells:
    """A row for each cell of the plot that holds a call, from the top left."""

    plot: Plot
    at: Integers  # (row, column)
    points: Floats  # how many of the scan's usual points they are worth
    readings: Floats  # their mean, as in `Points.readings`

    @property
    def weights(self) -> Floats:
        return self.points / (self.points + _HALF_WEIGHT_POINTS)

    def blocks(self, side: int) -> Integers:
        """For each cell, the number of the square block of cells that it lies in."""
        return self.plot.numbers_of(self.at // side)


@dataclass(frozen=True, eq=False)
class Calls:
    """The points that the rule can use."""

    called: Mask
    measured: Integers  # the called rows, less those that only repeat the one before
    readings: Floats  # of every point, with wild ones drawn in
    worth: Floats  # of every point: the inverse of its noise's variance, over the usual point's

    @classmethod
    def of(cls, points: Points, features: Features) -> "Calls":
        called = _is_called(points, features)
        rows = np.flatnonzero(called)
        is_new = _is_new(points, rows)
        measured = rows[is_new]
        measurement_of_row = np.cumsum(is_new) - 1

        series = points.readings.T.copy()  # [reading, point]
        log_light = log_light_of(series.T)
        if points.channels:
            log_light -= log_light.mean(axis=1, keepdims=True)  # only the shares of the light are read
        for reading in series:
            reading[rows] = _tamed(reading[measured])[measurement_of_row]

        worth = _worth(points, called, features)
        repeats = np.bincount(measurement_of_row)
        worth[rows] /= repeats[measurement_of_row]
        return cls(called, measured, series.T, worth)

    def cells_on(self, plots: Sequence[Plot], blood: Mask) -> list[Cells]:
        """The cells of each of the plots that holds a call. `blood` has a row for each point."""
        return [self.cells_of(plot, blood) for plot in plots if self.called[plot.rows].any()]

    def cells_of(self, plot: Plot, blood: Mask) -> Cells:
        """One plot's cells. Near blood their light is set aside, as a thin film mimics cancer's spectrum."""
        is_called = self.called[plot.rows]
        rows = plot.rows[is_called]
        numbers, cell_of_row = grouped(plot.numbers_of(plot.cells)[is_called])
        worth = self.worth[rows]
        points = np.bincount(cell_of_row, worth, len(numbers)).astype(float)
        sums = [np.bincount(cell_of_row, worth * series[rows], len(numbers)) for series in self.readings.T]
        readings = (np.array(sums) / points).T
        if blood.any():
            near_blood = dilated(plot.mask_of(blood), _FILM_REACH_CELLS).ravel()[numbers]
            log_light_of(readings)[near_blood] = np.nan
        at = np.array(np.divmod(numbers, plot.shape[1])).T
        return Cells(plot, at, points, readings)


def grouped(numbers: Integers) -> tuple[Integers, Integers]:
    """The distinct numbers in order, and each number's index among them.

    It is `np.unique` with `return_inverse`, for the numbers of a grid's cells, and needs no sort.
    """
    distinct = np.flatnonzero(np.bincount(numbers) > 0)
    index_of = np.empty(numbers.max(initial=0) + 1, np.int64)
    index_of[distinct] = np.arange(len(distinct))
    return distinct, index_of[numbers]


def _is_called(points: Points, features: Features) -> Mask:
    """Whether each point has a score, and every lifetime that the rule reads."""
    if max(features.channels, default=-1) >= points.channels:
        return np.zeros(len(points), bool)
    called = np.isfinite(points.scores)
    for channel in features.channels:
        called &= np.isfinite(points.lifetimes_ns[:, channel])
    return np.asarray(called)


def _is_new(points: Points, rows: Integers) -> Mask:
    """Whether each of these rows differs from the one before.

    A table with a row for each video frame repeats a point's place and lifetimes, and its noise too.
    """
    is_new = np.zeros(len(rows), bool)
    is_new[:1] = True
    for column in (*np.asarray(points.xy_px).T, *points.lifetimes_ns.T):
        values = column[rows]
        is_new[1:] |= values[1:] != values[:-1]
    return is_new


def _tamed(series: Floats) -> Floats:
    """Holds each of a series of readings near the median of its neighbours, since noise has heavy tails."""
    if len(series) < _NEIGHBOURHOOD:
        return series
    median = _running_median(series)
    stride = len(series) // SAMPLED_STEPS + 1
    steps = np.abs(series[1::stride] - series[:-1:stride])
    reach = _WILD_STEPS * np.median(np.where(np.isnan(steps), 0, steps))
    return np.asarray(np.minimum(np.maximum(series, median - reach), median + reach))


def _running_median(series: Floats) -> Floats:
    """The median of each five values in a row, by comparisons alone, which pass over NaN.

    Of a value's four neighbours, the lowest and the highest cannot be the median. That leaves three.
    """
    mirrored = np.concatenate([series[2:0:-1], series, series[-2:-4:-1]])
    pair_low = np.fmin(mirrored[:-1], mirrored[1:])
    pair_high = np.fmax(mirrored[:-1], mirrored[1:])
    # The pair before a value and the pair after it begin three places apart.
    second = np.fmax(pair_low[:-3], pair_low[3:])
    third = np.fmin(pair_high[:-3], pair_high[3:])
    return np.asarray(np.fmax(np.fmin(second, third), np.fmin(np.fmax(second, third), series)))


def _worth(points: Points, called: Mask, features: Features) -> Floats:
    """How many of the scan's usual points each is worth, by its signal-to-noise ratio."""
    worth = np.ones(len(points))
    if points.snr_db is None or not points.channels or not called.any():
        return worth
    channels = features.channels or range(points.channels)
    snr_db = np.mean([points.snr_db[:, channel] for channel in channels], axis=0)
    known = called & np.isfinite(snr_db)
    if known.any():
        above_usual_db = snr_db[known] - np.median(snr_db[known])
        worth[known] = np.exp2(np.clip(above_usual_db / _DB_TO_HALVE_VARIANCE, *_WORTH_RANGE_BITS))
    return worth
