"""A channel's least-squares problem in floats: what the tables quantise and the reference solves."""

from copy import copy
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.chain._chain import SIZES
from flimcart_kernel.errors import InputError
from flimcart_kernel.instrument.calibration import Calibration, Detector
from flimcart_kernel.instrument.probe import ChannelProbe, Probe
from flimcart_kernel.instrument.sampling import Sampling
from flimcart_kernel.settings import DECAY_SAMPLES, DECAY_STEP_NS, Settings
from flimcart_kernel.tables.geometry import Geometry, plan_geometry
from flimcart_kernel.tables.interpolation import fit_band, mean_transfer
from flimcart_kernel.tables.laguerre import decay_basis

DECAY_TIMES_NS = (np.arange(DECAY_SAMPLES) + 0.5) * DECAY_STEP_NS

_FINE_NS = 0.005
_OVERSAMPLING = 4
_SPREAD_SAMPLES = 8  # how far two interpolations reach
_TYPICAL_LIFETIME_NS = 2.5  # the first solve assumes a pulse's edge is where this decay would put it
_UNRECORDED_WEIGHT = 0.01  # a slight pull to zero keeps the fit well posed past the end of a short record


class Response:
    """An impulse response of unit area, as a function of ns from the edge of a typical pulse."""

    def __init__(self, irf: Floats, step_ns: float) -> None:
        peak = int(irf.argmax())
        faint = np.flatnonzero(irf[:peak] < 0.01 * irf[peak])
        first_light = faint[-1] if faint.size else 0
        # What comes earlier is noise, and the fibre of the probe that measured the response.
        irf = irf[max(first_light - round(2 / step_ns), 0) : peak + round(70 / step_ns)]
        start_ns = min(first_light, round(2 / step_ns)) * step_ns
        padded = 2 * (len(irf) // 2 + 8)
        factor = max(round(step_ns / _FINE_NS), 1)
        fine = np.fft.irfft(np.fft.rfft(irf, padded), padded * factor)[: len(irf) * factor]
        times_ns = np.arange(len(fine)) * step_ns / factor
        if fine.sum() <= 0:
            raise InputError("an impulse response has no positive area")
        self._values = fine / (fine.sum() * step_ns / factor)

        growth = np.exp(times_ns / _TYPICAL_LIFETIME_NS)
        pulse = (np.cumsum(fine * growth) - fine * growth / 2) / growth
        edge_ns = times_ns[np.argmax(pulse > pulse.max() / 2)]
        self._times_ns = times_ns - edge_ns
        self.rise_ns = float(edge_ns - start_ns)

    def __call__(self, times_ns: Floats) -> Floats:
        return np.asarray(np.interp(times_ns, self._times_ns, self._values, left=0, right=0))

    def as_fitted(self, sample_ns: float) -> "Response":
        """After the kernel's two interpolations, which align the shots and cut out the samples to fit."""
        step_ns = self._times_ns[1] - self._times_ns[0]
        lead = round(_SPREAD_SAMPLES * sample_ns / step_ns)
        padded = 1 << (len(self._values) + 2 * lead).bit_length()
        spectrum = np.fft.rfft(np.r_[np.zeros(lead), self._values], padded)
        spectrum *= _interpolations_gain(padded, round(step_ns, 12), sample_ns)
        fitted = copy(self)
        fitted._values = np.fft.irfft(spectrum)[: len(self._values) + 2 * lead]
        fitted._times_ns = self._times_ns[0] + (np.arange(len(fitted._values)) - lead) * step_ns
        return fitted

    def step(self, times_ns: Floats) -> Floats:
        return np.asarray(np.interp(times_ns, self._times_ns, np.cumsum(self._values) / self._values.sum()))


@dataclass(frozen=True, eq=False)
class ChannelDesign:
    sampling: Sampling
    probe: ChannelProbe
    geometry: Geometry
    basis: Floats
    control_v: Floats  # of each response that the kernel may use
    responses: tuple[Response, ...]
    background_response: Response

    def nearest_irf(self, control_v: float) -> int:
        return int(np.abs(self.control_v - control_v).argmin())

    def matrix(self, irf: int) -> Floats:
        """The fitted samples' response to each basis function and, last, to an impulse at time zero."""
        geometry = self.geometry
        response = self.responses[irf].as_fitted(self.sampling.sample_ns)
        times_ns = (np.arange(geometry.fit_samples) - geometry.lead_samples) * self.sampling.sample_ns
        weights = np.ones(geometry.fit_samples)
        weights[geometry.gap_start : geometry.gap_end] = 0
        weights[geometry.valid_samples :] = _UNRECORDED_WEIGHT
        lags_ns, places = _lags(geometry.fit_samples, geometry.lead_samples, self.sampling.sample_ns)
        convolved = response(lags_ns)[places] @ self.basis
        return np.asarray(weights[:, None] * np.c_[convolved, response(times_ns)])

    def background_templates(self, irf: int) -> Floats:
        """The background over the span at this IRF, with its slope and curvature to take up timing.

        The rows are orthonormal over the plateau. One that the plateau cannot determine is zero.
        """
        geometry = self.geometry
        background = self._background(self.responses[irf])
        slope = np.gradient(background)
        templates = np.array([background, slope, np.gradient(slope)])[: SIZES["templates"]]
        templates = templates[:, geometry.baseline_samples :][:, : geometry.span_samples].copy()
        plateau = templates[:, : geometry.plateau_samples]
        for row, template in enumerate(templates):
            template -= plateau[:row] @ plateau[row] @ templates[:row]
            norm = np.linalg.norm(plateau[row])
            template *= 1 / norm if norm > np.abs(template).max() else 0
        return templates

    def _background(self, response: Response) -> Floats:
        times_ns = np.arange(self.sampling.record_samples) * self.sampling.sample_ns
        if self.probe.background_v is None:
            start_ns = self.probe.plateau_start_ns
            end_ns = self.probe.pulse_ns
            return response.step(times_ns - start_ns) - response.step(times_ns - end_ns)
        # Swap the response that it was recorded through for this one, where that one passes anything.
        padded = 2 * len(times_ns)
        # Taken at the record's own rate, a measured response's fine ripple would alias into a slow error.
        fine_ns = np.arange(len(times_ns) * _OVERSAMPLING) * self.sampling.sample_ns / _OVERSAMPLING
        new, old = (
            np.fft.rfft(each(fine_ns - 10), padded * _OVERSAMPLING)[: padded // 2 + 1]
            for each in (response, self.background_response)
        )
        floor = (0.05 * abs(old[0])) ** 2
        transfer = (new * old.conj() + floor) / (np.abs(old) ** 2 + floor)
        return np.fft.irfft(np.fft.rfft(self.probe.background_v, padded) * transfer)[: len(times_ns)]


@lru_cache(4)
def _interpolations_gain(length: int, step_ns: float, sample_ns: float) -> Floats:
    """The gain of the kernel's two interpolations, at each frequency of an FFT of `length` steps."""
    cycles_a_sample = np.fft.rfftfreq(length, step_ns / sample_ns)
    return mean_transfer(cycles_a_sample) * mean_transfer(cycles_a_sample, fit_band(sample_ns))


@lru_cache(4)
def _lags(fit_samples: int, lead_samples: int, sample_ns: float) -> tuple[Floats, NDArray[np.intp]]:
    """The distinct times from a decay's sample to a fitted one, and [fitted, decay] places among them.

    Both are on even grids, so there are few, and a response need be looked up only at those.
    """
    times_ns = (np.arange(fit_samples) - lead_samples) * sample_ns
    lags_ns = np.round(times_ns[:, None] - DECAY_TIMES_NS, 12)
    distinct_ns, places = np.unique(lags_ns, return_inverse=True)
    return distinct_ns, places.reshape(lags_ns.shape)


def design_channels(
    calibration: Calibration, sampling: Sampling, probe: Probe, settings: Settings
) -> list[ChannelDesign]:
    calibration.require_usable(sampling.record_samples * sampling.sample_ns - probe.pulse_ns)
    designs = []
    for channel, (detector, seen) in enumerate(zip(calibration.detectors, probe.channels, strict=True)):
        responses = [Response(irf, detector.irf_step_ns) for irf in detector.irf]
        used = _irfs_in_use(detector, settings)
        recorded_at = np.abs(detector.irf_control_v[:used] - seen.background_control_v).argmin()
        alpha = settings.fourth_alpha if channel == 3 else settings.alpha
        designs.append(
            ChannelDesign(
                sampling,
                seen,
                plan_geometry(seen, sampling, max(each.rise_ns for each in responses), settings),
                decay_basis(settings.order, alpha, settings.fast_ns),
                detector.irf_control_v[:used],
                tuple(responses[:used]),
                responses[recorded_at],
            )
        )
    return designs


def _irfs_in_use(detector: Detector, settings: Settings) -> int:
    past = np.flatnonzero(
        detector.gains_at(detector.irf_control_v) > (settings.irf_frozen_above_gain or np.inf)
    )
    return int(past[0]) + 1 if past.size else len(detector.irf)
