"""A channel's least-squares problem in floats: what the tables quantise and the reference solves."""

from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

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
_FIRST_LIGHT = 0.01  # of a response's peak
_KEPT_BEFORE_NS = 2  # its first light
_KEPT_AFTER_NS = 70  # its peak
_CACHED_RESPONSES = 128  # of about 130 kB each
_BACKGROUND_LEAD_NS = 10  # before a response's edge, so that all of its rise is in the transform
_PASSES_ANYTHING = 0.05  # of a response's gain for steady light
_OVERSAMPLING = 4
_SPREAD_SAMPLES = 8  # how far two interpolations reach
_TYPICAL_LIFETIME_NS = 2.5  # the first solve assumes a pulse's edge is where this decay would put it
_UNRECORDED_WEIGHT = 0.01  # a slight pull to zero keeps the fit well posed past the end of a short record


class Response:
    """An impulse response of unit area, as a function of ns from the edge of a typical pulse.

    It is held at a fine, even step, and is linear between those samples and zero beyond them.
    """

    def __init__(self, irf: Floats, step_ns: float) -> None:
        peak = int(irf.argmax())
        faint = np.flatnonzero(irf[:peak] < _FIRST_LIGHT * irf[peak])
        first_light = faint[-1] if faint.size else 0
        # What comes earlier is noise, and the fibre of the probe that measured the response.
        lead = min(first_light, round(_KEPT_BEFORE_NS / step_ns))
        irf = irf[first_light - lead : peak + round(_KEPT_AFTER_NS / step_ns)]

        padded = 2 * (len(irf) // 2 + 8)
        factor = max(round(step_ns / _FINE_NS), 1)
        fine = np.fft.irfft(np.fft.rfft(irf, padded), padded * factor)[: len(irf) * factor]
        if fine.sum() <= 0:
            raise InputError("an impulse response has no positive area")
        self._step_ns = step_ns / factor
        self._values = fine / (fine.sum() * self._step_ns)

        # The typical pulse is this response convolved with an exponential.
        growth = np.exp(np.arange(len(fine)) * self._step_ns / _TYPICAL_LIFETIME_NS)
        pulse = (np.cumsum(fine * growth) - fine * growth / 2) / growth
        edge_ns = int(np.argmax(pulse > pulse.max() / 2)) * step_ns / factor
        self._start_ns = -edge_ns
        self.rise_ns = float(edge_ns - lead * step_ns)

    def __call__(self, times_ns: Floats) -> Floats:
        return np.asarray(np.interp(times_ns, self._times_ns(), self._values, left=0, right=0))

    def as_fitted(self, sample_ns: float) -> "Response":
        """After the kernel's two interpolations, which align the shots and cut out the samples to fit."""
        lead = round(_SPREAD_SAMPLES * sample_ns / self._step_ns)
        length = len(self._values) + 2 * lead
        padded = 1 << length.bit_length()
        spectrum = np.fft.rfft(np.concatenate([np.zeros(lead), self._values]), padded)
        spectrum *= _interpolations_gain(padded, self._step_ns, sample_ns)
        fitted = copy(self)
        fitted._values = np.fft.irfft(spectrum)[:length]
        fitted._start_ns = self._start_ns - lead * self._step_ns
        return fitted

    def step(self, times_ns: Floats) -> Floats:
        """The response to a light that is switched on at time zero, and rises to 1."""
        return np.asarray(np.interp(times_ns, self._times_ns(), np.cumsum(self._values) / self._values.sum()))

    def _times_ns(self) -> Floats:
        return self._start_ns + np.arange(len(self._values), dtype=float) * self._step_ns


def response_of(detector: Detector, irf: int) -> Response:
    """One of a detector's responses. Every probe and every order of the detectors shares it."""
    return _response(np.asarray(detector.irf[irf], float).tobytes(), detector.irf_step_ns)


def channel_basis(settings: Settings, channel: int) -> Floats:
    """The functions that a channel's decay is made of, as [sample, function]. Channels count from 0."""
    alpha = settings.fourth_alpha if channel == 3 else settings.alpha
    return decay_basis(settings.order, alpha, settings.fast_ns)


class FitWindow(NamedTuple):
    """The part of a `Geometry` that the fit depends on. Most probes of one cart have the same."""

    sample_ns: float
    fit_samples: int
    lead_samples: int
    valid_samples: int
    gap_start: int
    gap_end: int

    def matrix(self, response: Response, basis: Floats) -> Floats:
        """The fitted samples' response to each basis function and, last, to an impulse at time zero."""
        weights = np.ones(self.fit_samples)
        weights[self.gap_start : self.gap_end] = 0
        weights[self.valid_samples :] = _UNRECORDED_WEIGHT
        grid = self.fit_samples, self.lead_samples, self.sample_ns
        at_lags, impulse = _as_sampled(response, *grid)
        _, places = _lags(*grid)
        return np.asarray(weights[:, None] * np.column_stack([at_lags[places] @ basis, impulse]))


@dataclass(frozen=True, eq=False)
class ChannelDesign:
    """All that one channel's tables are made from. `irf` is always a place among `responses`."""

    sampling: Sampling
    probe: ChannelProbe
    geometry: Geometry
    basis: Floats
    control_v: Floats  # of each response that the kernel may use
    responses: tuple[Response, ...]
    background_response: Response

    def nearest_irf(self, control_v: float) -> int:
        return int(np.abs(self.control_v - control_v).argmin())

    @property
    def window(self) -> FitWindow:
        geometry = self.geometry
        return FitWindow(
            self.sampling.sample_ns,
            geometry.fit_samples,
            geometry.lead_samples,
            geometry.valid_samples,
            geometry.gap_start,
            geometry.gap_end,
        )

    def matrix(self, irf: int) -> Floats:
        """`FitWindow.matrix` for one of the responses."""
        return self.window.matrix(self.responses[irf], self.basis)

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
        """The fibre's light over the whole record, as this response would show it."""
        times_ns = np.arange(self.sampling.record_samples) * self.sampling.sample_ns
        if self.probe.background_v is None:
            start_ns = self.probe.plateau_start_ns
            end_ns = self.probe.pulse_ns
            return response.step(times_ns - start_ns) - response.step(times_ns - end_ns)
        # Swap the response that it was recorded through for this one, where that one passes anything.
        padded = 2 * len(times_ns)
        new = _spectrum(response, len(times_ns), self.sampling.sample_ns)
        old = _spectrum(self.background_response, len(times_ns), self.sampling.sample_ns)
        floor = (_PASSES_ANYTHING * abs(old[0])) ** 2
        transfer = (new * old.conj() + floor) / (np.abs(old) ** 2 + floor)
        return np.fft.irfft(np.fft.rfft(self.probe.background_v, padded) * transfer)[: len(times_ns)]


@lru_cache(_CACHED_RESPONSES)
def _response(irf: bytes, step_ns: float) -> Response:
    return Response(np.frombuffer(irf), step_ns)


@lru_cache(_CACHED_RESPONSES)
def _as_sampled(
    response: Response, fit_samples: int, lead_samples: int, sample_ns: float
) -> tuple[Floats, Floats]:
    """A response as the kernel fits it: at each of `_lags`, and at each fitted sample."""
    fitted = response.as_fitted(sample_ns)
    lags_ns, _ = _lags(fit_samples, lead_samples, sample_ns)
    return fitted(lags_ns), fitted((np.arange(fit_samples) - lead_samples) * sample_ns)


@lru_cache(_CACHED_RESPONSES)
def _spectrum(response: Response, record_samples: int, sample_ns: float) -> NDArray[np.complex128]:
    """A response at the frequencies of a record that is padded to twice its length."""
    # Taken at the record's own rate, a measured response's fine ripple would alias into a slow error.
    fine_ns = np.arange(record_samples * _OVERSAMPLING) * sample_ns / _OVERSAMPLING
    spectrum = np.fft.rfft(response(fine_ns - _BACKGROUND_LEAD_NS), 2 * len(fine_ns))
    return spectrum[: record_samples + 1].copy()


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
        responses = [response_of(detector, irf) for irf in range(len(detector.irf))]
        used = _irfs_in_use(detector, settings)
        recorded_at = np.abs(detector.irf_control_v[:used] - seen.background_control_v).argmin()
        designs.append(
            ChannelDesign(
                sampling,
                seen,
                plan_geometry(seen, sampling, max(each.rise_ns for each in responses), settings),
                channel_basis(settings, channel),
                detector.irf_control_v[:used],
                tuple(responses[:used]),
                responses[recorded_at],
            )
        )
    return designs


def _irfs_in_use(detector: Detector, settings: Settings) -> int:
    """How many responses are followed: up to the first whose gain is above the settings' limit."""
    gains = detector.gains_at(detector.irf_control_v)
    past = np.flatnonzero(gains > (settings.irf_frozen_above_gain or np.inf))
    return int(past[0]) + 1 if past.size else len(detector.irf)
