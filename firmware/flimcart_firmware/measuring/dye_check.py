"""Judges a cart by what it reads on a dye of known lifetime, at several gains."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.configuration.config import CheckConfig
from flimcart_firmware.measuring.case import CaseBackground
from flimcart_kernel import Detector, Kernel, PointStatus, Tables, fit_reflection
from flimcart_kernel.arrays import Floats
from flimcart_kernel.detector_order import better_order
from flimcart_protocol.messages import DyeCheck

# Each step's pulse height, as a share of the amplifier's linear range. The first is near the working height.
STEP_HEIGHTS = (0.6, 0.82, 0.36, 0.18, 0.09)
POINTS_PER_STEP = 48

_BRIGHT = 3  # of those steps give calls. The others are so faint that noise alone moves their lifetimes
# A measured response errs a little at each voltage, so one step gets more room than the bright ones' mean.
_ROOM = np.array([1.6, 1.6, 1.6, 4, 4])[:, None]
_MAX_MISFIT = 0.004  # of the peak. A response 10% too wide leaves twice this
_MAX_COLOUR_ERROR = 0.1
_LEAST_FITTED = 0.5  # of a step's points
_LENIENT_SNR_POWER = 100  # 20 dB
_LENIENT_RESIDUAL_Q16 = 1 << 13  # an eighth of the peak


class Step(NamedTuple):
    shots: NDArray[np.int16]  # [point, channel, shot, sample]
    control_v: tuple[float, ...]


@dataclass(frozen=True)
class _Reading:
    """A value for each channel. NaN where under half of the points could be fitted."""

    lifetimes_ns: Floats
    misfits: Floats  # the part of the residual that all points share, as RMS over the peak
    intensities: Floats


def judge(
    steps: Sequence[Step],
    dye_ns: Sequence[float],
    background: CaseBackground,
    config: CheckConfig,
    utc_s: float,
) -> DyeCheck:
    """Judge the cart on each step's shots of a dye, whose lifetime on each channel is `dye_ns`.

    It names the first thing that is wrong, with causes before their effects. It takes about a second.
    """
    detectors = background.calibration.detectors
    first = steps[0]
    tables = fit_reflection(_lenient(background.tables), first.shots, _voltages(first))
    readings = [_read(tables, step) for step in steps]
    errors_ns = np.array([each.lifetimes_ns for each in readings]) - dye_ns
    gains = np.array([list(map(Detector.gain_at, detectors, step.control_v)) for step in steps])
    means_ns = errors_ns[:_BRIGHT].mean(axis=0)
    misfits = np.array([each.misfits for each in readings])
    unfitted = np.where(np.isnan(errors_ns), 1.0, 0.0)
    colours = np.array([each.intensities for each in readings]) / readings[0].intensities
    colours /= np.median(colours, axis=1, keepdims=True)  # a hand that moves changes all channels alike

    def worst(values: Floats, limit: float | Floats, words: str) -> str | None:
        """The words for the value, by step and channel, that is furthest over its limit, if any is."""
        excess = np.nan_to_num(np.abs(values) / limit)
        if excess.max() <= 1:
            return None
        step, channel = np.unravel_index(excess.argmax(), excess.shape)
        where = f"channel {channel + 1}, at a gain of {gains[step, channel]:.0f},"
        return f"{where} {words.format(values[step, channel])}"

    service = "the detector has drifted, or the calibration is another cart's: calibrate again"
    off_the_dye = f"reads {{:+.2f}} ns off the dye; if the dye and its lifetime are right, {service}"
    problem = (
        _wrong_order(first, background)
        or worst(unfitted, 0.5, f"gives pulses that cannot be fitted; {service}")
        or worst(
            misfits,
            _MAX_MISFIT * _ROOM / _ROOM.min(),
            f"has a pulse {{:.1%}} off its calibrated shape; {service}",
        )
        or worst(means_ns[None], config.max_error_ns, off_the_dye)
        or worst(errors_ns, config.max_error_ns * _ROOM, off_the_dye)
        or worst(colours - 1, _MAX_COLOUR_ERROR, f"is {{:+.0%}} off its gain curve; {service}")
    )
    passed = f"every channel reads the dye to {np.abs(means_ns).max():.2f} ns"
    return DyeCheck(
        passed=problem is None,
        summary=problem or f"{passed}, at gains of {gains.min():.0f} to {gains.max():.0f}",
        dye_ns=tuple(dye_ns),
        errors_ns=tuple(means_ns.tolist()),
        lowest_gains=tuple(gains.min(axis=0).tolist()),
        highest_gains=tuple(gains.max(axis=0).tolist()),
        utc_s=utc_s,
    )


def _lenient(tables: Tables) -> Tables:
    """Tables that fit a faint or misshapen pulse too, so that the check can say what is wrong with it."""
    limits = replace(tables.limits, min_snr_power=_LENIENT_SNR_POWER, max_residual_q16=_LENIENT_RESIDUAL_Q16)
    return replace(tables, limits=limits)


def _voltages(step: Step) -> Floats:
    return np.tile(step.control_v, (len(step.shots), 1))


def _read(tables: Tables, step: Step) -> _Reading:
    points, traces = Kernel(tables).trace(step.shots, _voltages(step))
    channels = len(step.control_v)
    reading = _Reading(np.full(channels, np.nan), np.full(channels, np.nan), np.full(channels, np.nan))
    for channel in range(channels):
        fitted = points.measurements["status"][:, channel] == PointStatus.OK
        if fitted.mean() < _LEAST_FITTED:
            continue
        fits = [traces[point][channel] for point in np.flatnonzero(fitted)]
        residuals_v = np.nan_to_num([fit.waveform_v - fit.fit_v for fit in fits if fit])
        # The square of the mean residual, less what noise alone leaves in it.
        shared = residuals_v.mean(axis=0) ** 2 - residuals_v.var(axis=0) / (len(residuals_v) - 1)
        reading.misfits[channel] = np.sqrt(max(shared.mean(), 0)) / points.peaks_v[fitted, channel].mean()
        reading.lifetimes_ns[channel] = points.lifetimes_ns[fitted, channel].mean()
        reading.intensities[channel] = points.intensities[fitted, channel].mean()
    return reading


def _wrong_order(step: Step, background: CaseBackground) -> str | None:
    calibration = background.calibration
    sampling = background.tables.sampling
    order = better_order(calibration, sampling, background.probe, step.shots, _voltages(step))
    if order is None:
        return None
    fix = "check the cables, and that the calibration is not another cart's"
    serials = ", ".join(calibration.detectors[each].serial for each in order)
    return f"the channels look swapped: their pulses fit the detectors in the order {serials}; {fix}"
