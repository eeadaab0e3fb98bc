"""Noticing swapped detectors, which move lifetimes and pass every gate.

Each channel's brighter points are fitted with every detector's response in turn. Another order is believed
only if its residuals are smaller, point for point, by a clear margin and by more than their scatter. The
box's dye check and the analysis of a lab's files both ask here.

A rough test comes first, at under half the cost. It can only clear the given order, and does so only if
every other is clearly worse. Most scans of a cohort need no more.
"""

import math
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.errors import InputError
from flimcart_kernel.instrument.calibration import Calibration, Detector
from flimcart_kernel.instrument.probe import Probe
from flimcart_kernel.instrument.sampling import Sampling
from flimcart_kernel.kernel import Kernel
from flimcart_kernel.reflection import fit_reflection
from flimcart_kernel.settings import Settings
from flimcart_kernel.tables.builder import build_tables

_FEWEST_POINTS = 5
_CLEARLY = 0.02  # less residual, on average over the channels that would move
_DESPITE_A_LOSS = 0.1  # the same, if one of them would fit worse
_CLEARLY_IF_ROUGH = 0.05  # more residual, for the rough test to rule an order out
_STANDARD_ERRORS = 4
_LEAST_RESIDUAL = 1e-5  # keeps its logarithm finite
_LOSS_ERRORS = 2  # standard errors, for a channel to count as fitting worse
_MEDIAN_ERROR = 1.86  # a median's standard error, over the median deviation and times the root of the count
_REFLECTION_EVERY = 3  # of the points, that the reflection is measured on
_NO_FIT = 1.0  # the residual of a pulse that a detector cannot explain at all


class _Effort(NamedTuple):
    points: int  # of each channel
    responses: int  # of each detector: the most used. Each costs a set of tables
    measures_reflection: bool


_ROUGH = _Effort(points=32, responses=1, measures_reflection=False)
_THOROUGH = _Effort(points=96, responses=3, measures_reflection=True)


class _Changes(NamedTuple):
    """As [channel, detector]: the log of the residual over that with the detector given, and its error."""

    medians: Floats
    errors: Floats

    def of_order(self, order: tuple[int, ...]) -> tuple[Floats, Floats]:
        """The medians and errors of the channels that this order gives another detector."""
        channels = [channel for channel, detector in enumerate(order) if channel != detector]
        detectors = [order[channel] for channel in channels]
        return self.medians[channels, detectors], self.errors[channels, detectors]


def better_order(
    calibration: Calibration, sampling: Sampling, probe: Probe, shots: NDArray[np.int16], control_v: Floats
) -> tuple[int, ...] | None:
    """The detector that fits each channel, if these points clearly call for another order than the given."""
    rough = _changes(_residual_ratios(calibration, sampling, probe, shots, control_v, _ROUGH))
    if _all_others_are_worse(rough):
        return None
    return _clear_best(_changes(_residual_ratios(calibration, sampling, probe, shots, control_v, _THOROUGH)))


def require_detector_order(
    calibration: Calibration, sampling: Sampling, probe: Probe, shots: NDArray[np.int16], control_v: Floats
) -> None:
    """Refuse these detectors if they would fit some points of a scan clearly better in another order."""
    order = better_order(calibration, sampling, probe, shots, control_v)
    if order:
        serials = ", ".join(calibration.detectors[each].serial for each in order)
        raise InputError(
            "the detector files fit this scan clearly better in the order "
            f"{', '.join(str(each + 1) for each in order)}: give them as {serials}"
        )


def _residual_ratios(
    calibration: Calibration,
    sampling: Sampling,
    probe: Probe,
    shots: NDArray[np.int16],
    control_v: Floats,
    effort: _Effort,
) -> list[Floats]:
    """For each channel, [detector, point]: the log of its residual over that with the detector given."""
    settings = Settings(min_snr_db=30, max_residual=1)
    ratios = []
    for channel, seen in enumerate(probe.channels):
        peaks = np.ptp(shots[:, channel].mean(axis=1), axis=1)
        bright = np.flatnonzero(peaks >= np.median(peaks))
        used = bright[:: math.ceil(len(bright) / effort.points)]
        own_shots = shots[used, channel : channel + 1]
        own_v = control_v[used, channel : channel + 1]
        residuals = []
        for detector in calibration.detectors:
            one = Calibration((_near(detector, own_v, effort.responses),), calibration.simulated)
            tables = build_tables(one, sampling, replace(probe, channels=(seen,)), settings)
            if effort.measures_reflection:
                tables = fit_reflection(tables, own_shots[::_REFLECTION_EVERY], own_v[::_REFLECTION_EVERY])
            residuals.append(Kernel(tables).process_many(own_shots, own_v).residuals[:, 0])
        fitted = np.array(residuals)[:, np.isfinite(residuals).any(axis=0)]
        logs = np.log(np.nan_to_num(fitted, nan=_NO_FIT).clip(_LEAST_RESIDUAL))
        ratios.append(logs - logs[channel])
    return ratios


def _changes(ratios: list[Floats]) -> _Changes:
    """A channel with too few points shows no change."""
    channels = len(ratios)
    medians = np.zeros((channels, channels))
    errors = np.zeros((channels, channels))
    for channel, logs in enumerate(ratios):
        points = logs.shape[1]
        if points >= _FEWEST_POINTS:
            medians[channel] = np.median(logs, axis=1)
            deviation = np.median(np.abs(logs - medians[channel, :, None]), axis=1)
            errors[channel] = _MEDIAN_ERROR * deviation / np.sqrt(points)
    return _Changes(medians, errors)


def _is_clear(gains: Floats, errors: Floats, margin: float) -> bool:
    """Whether some channels' gains pass the margin on average, and are beyond their scatter."""
    return bool(gains.mean() > margin and gains.sum() > _STANDARD_ERRORS * np.linalg.norm(errors))


def _all_others_are_worse(changes: _Changes) -> bool:
    _given, *others = permutations(range(len(changes.medians)))
    return all(_is_clear(*changes.of_order(order), _CLEARLY_IF_ROUGH) for order in others)


def _clear_best(changes: _Changes) -> tuple[int, ...] | None:
    """The order with the least residual, if that is clearly less than the given order's.

    Only comparisons count, since a real cart's residuals are larger than any simulated one's. A detector
    that has drifted may look more like its neighbour, but the neighbour's channel then fits worse.
    """
    channels = range(len(changes.medians))
    order = min(permutations(channels), key=lambda each: changes.medians[channels, each].sum())
    medians, errors = changes.of_order(order)
    if not len(medians):
        return None
    one_fits_worse = (medians > _LOSS_ERRORS * errors + _CLEARLY).any()
    margin = _DESPITE_A_LOSS if one_fits_worse else _CLEARLY
    return order if _is_clear(-medians, errors, margin) else None


def _near(detector: Detector, control_v: Floats, responses: int) -> Detector:
    """The detector with only so many responses: those that most of these points use."""
    nearest = np.abs(detector.irf_control_v - control_v).argmin(axis=1)
    rows, counts = np.unique(nearest, return_counts=True)
    rows = np.sort(rows[np.argsort(counts)[-responses:]])
    return replace(detector, irf=detector.irf[rows], irf_control_v=detector.irf_control_v[rows])
