"""Noticing swapped detectors, which move lifetimes and pass every gate.

Each channel's brighter points are fitted with every detector's response in turn. Another order is believed
only if its residuals are smaller, point for point, by a clear margin and by more than their scatter. The
box's dye check and the analysis of a lab's files both ask here.
"""

import math
from dataclasses import replace
from itertools import permutations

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

_POINTS = 96
_FEWEST_POINTS = 5
_RESPONSES = 3  # the most used; each costs a set of tables
_CLEARLY = 0.02  # less residual, on average over the channels that would move
_DESPITE_A_LOSS = 0.1  # the same, if one of them would fit worse
_STANDARD_ERRORS = 4
_LEAST_RESIDUAL = 1e-5  # keeps its logarithm finite
_LOSS_ERRORS = 2  # standard errors, for a channel to count as fitting worse
_MEDIAN_ERROR = 1.86  # a median's standard error, over the median deviation and times the root of the count
_REFLECTION_EVERY = 3  # of the points, that the reflection is measured on
_NO_FIT = 1.0  # the residual of a pulse that a detector cannot explain at all


def better_order(
    calibration: Calibration, sampling: Sampling, probe: Probe, shots: NDArray[np.int16], control_v: Floats
) -> tuple[int, ...] | None:
    """The detector that fits each channel, if these points clearly call for another order than the given."""
    return _clear_best(_residual_ratios(calibration, sampling, probe, shots, control_v))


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
    calibration: Calibration, sampling: Sampling, probe: Probe, shots: NDArray[np.int16], control_v: Floats
) -> list[Floats]:
    """For each channel, [detector, point]: the log of its residual over that with the detector given."""
    settings = Settings(min_snr_db=30, max_residual=1)
    ratios = []
    for channel, seen in enumerate(probe.channels):
        peaks = np.ptp(shots[:, channel].mean(axis=1), axis=1)
        bright = np.flatnonzero(peaks >= np.median(peaks))
        used = bright[:: math.ceil(len(bright) / _POINTS)]
        own_shots = shots[used, channel : channel + 1]
        own_v = control_v[used, channel : channel + 1]
        residuals = []
        for detector in calibration.detectors:
            one = Calibration((_near(detector, own_v),), calibration.simulated)
            tables = build_tables(one, sampling, replace(probe, channels=(seen,)), settings)
            kernel = Kernel(
                fit_reflection(tables, own_shots[::_REFLECTION_EVERY], own_v[::_REFLECTION_EVERY])
            )
            residuals.append(kernel.process_many(own_shots, own_v).residuals[:, 0])
        fitted = np.array(residuals)[:, np.isfinite(residuals).any(axis=0)]
        logs = np.log(np.nan_to_num(fitted, nan=_NO_FIT).clip(_LEAST_RESIDUAL))
        ratios.append(logs - logs[channel])
    return ratios


def _clear_best(ratios: list[Floats]) -> tuple[int, ...] | None:
    """The order with the least residual, if that is clearly less than the given order's.

    Only comparisons count, since a real cart's residuals are larger than any simulated one's. A detector
    that has drifted may look more like its neighbour, but the neighbour's channel then fits worse.
    """
    channels = len(ratios)
    # Both are [channel, detector].
    change = np.zeros((channels, channels))
    error = np.zeros((channels, channels))
    for channel, logs in enumerate(ratios):
        points = logs.shape[1]
        if points >= _FEWEST_POINTS:
            change[channel] = np.median(logs, axis=1)
            deviation = np.median(np.abs(logs - change[channel, :, None]), axis=1)
            error[channel] = _MEDIAN_ERROR * deviation / np.sqrt(points)
    order = min(permutations(range(channels)), key=lambda each: change[range(channels), each].sum())
    moved = [(channel, detector) for channel, detector in enumerate(order) if channel != detector]
    if not moved:
        return None
    changes = np.array([change[pair] for pair in moved])
    errors = np.array([error[pair] for pair in moved])
    one_fits_worse = (changes > _LOSS_ERRORS * errors + _CLEARLY).any()
    margin = _DESPITE_A_LOSS if one_fits_worse else _CLEARLY
    clear = changes.mean() < -margin and changes.sum() < -_STANDARD_ERRORS * np.linalg.norm(errors)
    return order if clear else None


def _near(detector: Detector, control_v: Floats) -> Detector:
    """The detector with only the responses that most of these points use."""
    nearest = np.abs(detector.irf_control_v - control_v).argmin(axis=1)
    rows, counts = np.unique(nearest, return_counts=True)
    rows = np.sort(rows[np.argsort(counts)[-_RESPONSES:]])
    return replace(detector, irf=detector.irf[rows], irf_control_v=detector.irf_control_v[rows])
