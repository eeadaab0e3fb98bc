"""The kernel's chain in float64, written to be read: every constraint row, a library solver, no tables.

Each channel's shots are aligned and averaged, and the background and the reflection are taken off. The
waveform is then fitted with Laguerre functions through the detector's response, under constraints that
keep the decay smooth and falling. docs/method.md gives the steps, and tests hold the kernel to this file.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

from flimcart_kernel import Calibration, Model, PointStatus, Probe, Sampling, Settings
from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.planes import Planes
from flimcart_kernel.calls.tissues import MAX_DISTANCE, Kinds
from flimcart_kernel.settings import DECAY_STEP_NS, DECAY_WINDOW_NS, QUANTILES
from flimcart_kernel.tables.design import DECAY_TIMES_NS, ChannelDesign, design_channels
from flimcart_kernel.tables.interpolation import fit_band, interpolation_taps
from flimcart_kernel.tables.laguerre import end_conditions, third_differences
from flimcart_models.gods import distance_outside

_MAX_LAG = 3  # samples, by which a shot may be early or late
_OUTLIER_SHARE = 1 / 4  # of the median height, by which a shot may differ
_MIN_SOLVES = 2
_MAX_SOLVES = 6
_SETTLED_NS = 0.0625
_MAX_ONSET_NS = 0.5  # that one solve moves the waveform by
_STRETCH_PER_IMPULSE = 2.75  # a negative impulse understates how early the decay began
# A pulse with more than this share of its light so soon is scatter, and not a decay.
_PROMPT_NS = 0.8
_MAX_PROMPT_SHARE = 15 / 16
_LEANING_ABOVE_ZERO = 1 / 8  # of a score that only the scan's suspicion lifts there
BITS_A_UNIT = 4  # of a score
BITS_A_NAT = float(1 / np.log(2))


@dataclass(frozen=True)
class Decay:
    """h on the decay grid, after an impulse that stands for a start `onset_ns` late."""

    h: Floats
    impulse: float = 0.0
    onset_ns: float = 0.0

    @property
    def area(self) -> float:
        return float(self.h.sum() + self.impulse)

    @property
    def lifetime_ns(self) -> float:
        return float(DECAY_TIMES_NS @ self.h / self.area - self.onset_ns)

    @property
    def phasor(self) -> complex:
        times_ns = np.append(0, DECAY_TIMES_NS) - self.onset_ns
        turns = np.exp(2j * np.pi * times_ns / DECAY_WINDOW_NS)
        return complex(turns @ np.append(self.impulse, self.h) / self.area)

    def quantiles_ns(self, levels: Floats) -> Floats:
        """The inverse of the normalised cumulative decay."""
        cumulative = np.cumsum(np.append(self.impulse, self.h)) / self.area
        samples = np.interp(levels, cumulative, np.arange(len(cumulative)))
        return np.asarray(samples * DECAY_STEP_NS - self.onset_ns)


@dataclass(frozen=True)
class ChannelResult:
    status: PointStatus
    snr_db: float
    decay: Decay | None = None


@dataclass(frozen=True)
class ReferencePoint:
    status: PointStatus
    channels: list[ChannelResult]
    features_ns: Floats | None = None


def per_channel_cdt(decays: list[Decay]) -> Floats:
    """The cumulative distribution transform: each decay's quantiles in ns, one channel after another."""
    return np.concatenate([decay.quantiles_ns(_levels(QUANTILES)) for decay in decays])


def concatenated_cdt(decays: list[Decay]) -> Floats:
    """The paper's: each decay is scaled to start at 1, and they are laid end to end."""
    joins = np.cumsum([0, *(decay.area / decay.h[0] for decay in decays)])
    positions = np.interp(_levels(QUANTILES * len(decays)), joins / joins[-1], np.arange(len(joins)))
    quantiles_ns = []
    for position in positions:
        channel = int(position)
        quantiles_ns.append(channel * DECAY_WINDOW_NS + decays[channel].quantiles_ns(position - channel))
    return np.array(quantiles_ns)


def evidence_bits(planes: Planes, kinds: Kinds, points: Floats, sharpness: float = 1.0) -> Floats:
    """The evidence for cancer, in reduced points from which the patient's shift has been taken."""
    distances = distance_outside(planes(points).reshape(len(points), len(kinds.centres), -1)) + kinds.depths
    costs = kinds.cost_bits + sharpness * np.maximum(distances, 0) ** 2 / 2 * BITS_A_NAT
    costs = np.column_stack([costs, np.full(len(points), kinds.novel_bits)])
    healthy_bits = np.logaddexp2.reduce(-costs[:, : kinds.healthy], axis=1)
    other_bits = np.logaddexp2.reduce(-costs[:, kinds.healthy :], axis=1)
    return np.asarray(other_bits - healthy_bits)


def score(
    model: Model, features_ns: Floats, adaptation: Sequence[int] = (), light: Floats | None = None
) -> float:
    """One point's score, under the `adaptation` that the kernel used for it, which is in Q16."""
    kinds = model.kinds
    if not kinds:
        return float(distance_outside(model.planes(features_ns[: -model.channels])) - model.threshold)
    sharpness, suspicion, *shift = np.divide(adaptation, 2**16).tolist()
    reduced = kinds.reduction(features_ns[None])
    if kinds.shares and light is None:
        reduced = kinds.shares.without_light(features_ns[None])
    elif kinds.shares and light is not None:
        reduced += kinds.shares.of_light(np.log2(light[None]))
    point = reduced.clip(-MAX_DISTANCE, MAX_DISTANCE) - shift
    plain = float(evidence_bits(model.planes, kinds, point, sharpness)[0] / BITS_A_UNIT - model.threshold)
    leaning = plain + suspicion * kinds.suspicion_bits / BITS_A_UNIT
    return float(max(plain, min(leaning, leaning * _LEANING_ABOVE_ZERO)))


class Reference:
    """Takes what build_tables and Kernel take, and gives what the kernel should, with no pickup."""

    def __init__(
        self,
        calibration: Calibration,
        sampling: Sampling,
        probe: Probe,
        settings: Settings,
    ) -> None:
        self._designs = design_channels(calibration, sampling, probe, settings)
        self._settings = settings
        self._subtracts_reflection = settings.reflection == "subtract" and probe.plateau_seen
        self._problem = cache(_whitened_problem)
        self._templates = cache(ChannelDesign.background_templates)

    def process(self, shots: NDArray[np.int16], control_v: Floats) -> ReferencePoint:
        """One point, from its counts as [channel, shot, sample], and each detector's control voltage."""
        by_channel = zip(self._designs, shots, control_v, strict=True)
        channels = [self._channel(design, counts, own_v) for design, counts, own_v in by_channel]
        status = max(channel.status for channel in channels)
        if status != PointStatus.OK:
            return ReferencePoint(status, channels)
        cdt = concatenated_cdt if self._settings.cdt == "concatenated" else per_channel_cdt
        decays = [channel.decay for channel in channels if channel.decay]
        lifetimes_ns = [decay.lifetime_ns for decay in decays]
        return ReferencePoint(status, channels, np.append(cdt(decays), lifetimes_ns))

    def _channel(self, design: ChannelDesign, counts: NDArray[np.int16], control_v: float) -> ChannelResult:
        geometry = design.geometry
        sampling = design.sampling
        settings = self._settings
        irf = design.nearest_irf(control_v)
        shots = counts * sampling.volts_per_count
        heights = np.ptp(shots, axis=1)
        outliers = np.abs(heights - np.median(heights)) > np.median(heights) * _OUTLIER_SHARE
        kept = shots if outliers.sum() > 1 else shots[~outliers]
        baseline = kept[:, : geometry.baseline_samples].mean(axis=0)
        noise_v = max(baseline.std(ddof=1), sampling.volts_per_count / 8)

        lags = _lags(kept, geometry.baseline_samples, geometry.align_samples)
        starts = geometry.baseline_samples + lags.clip(-_MAX_LAG - 0.5, _MAX_LAG + 0.5)
        aligned = [_cut(shot, start, geometry.span_samples) for shot, start in zip(kept, starts, strict=True)]
        wave = np.mean(aligned, axis=0) - baseline.mean()
        templates = self._templates(design, irf)
        wave -= templates[:, : geometry.plateau_samples] @ wave[: geometry.plateau_samples] @ templates
        peak_v = max(wave[geometry.search_start : geometry.search_end].max(), sampling.volts_per_count / 256)
        snr_db = 20 * np.log10(peak_v / noise_v)

        clipped = counts.max() >= sampling.clip_high_count or counts.min() <= sampling.clip_low_count
        if clipped or shots.max() - baseline.mean() > settings.max_peak_v:
            return ChannelResult(PointStatus.SATURATED, snr_db)
        if peak_v < settings.min_peak_v or snr_db < settings.min_snr_db:
            return ChannelResult(PointStatus.WEAK, snr_db)
        if outliers.sum() > 1 or np.abs(lags).max() > _MAX_LAG + 0.5:
            return ChannelResult(PointStatus.UNSTABLE, snr_db)

        if self._subtracts_reflection:
            delay = design.probe.plateau_ns / sampling.sample_ns
            after = geometry.plateau_samples + int(np.ceil(delay))
            delayed = _cut(wave, after - delay, len(wave[after:]), fit_band(sampling.sample_ns))
            wave[after:] -= design.probe.reflection * delayed
        decay, residual_v = self._deconvolve(design, irf, wave, peak_v)
        if decay is None or residual_v > np.hypot(settings.max_residual * peak_v, 2 * noise_v):
            return ChannelResult(PointStatus.BAD_FIT, snr_db)
        if decay.impulse + decay.h[DECAY_TIMES_NS < _PROMPT_NS].sum() > _MAX_PROMPT_SHARE * decay.area:
            return ChannelResult(PointStatus.BAD_FIT, snr_db)
        return ChannelResult(PointStatus.OK, snr_db, decay)

    def _deconvolve(
        self, design: ChannelDesign, irf: int, wave: Floats, peak_v: float
    ) -> tuple[Decay | None, float]:
        """Minimise |y − (irf ∗ B) c − impulse · irf|² with A c ≤ 0, moving y until the impulse is gone."""
        geometry = design.geometry
        band = fit_band(design.sampling.sample_ns)
        q, inverse_r, cone = self._problem(design, irf)
        fitted = np.arange(geometry.fit_samples) < geometry.valid_samples
        fitted[geometry.gap_start : geometry.gap_end] = False
        above = geometry.search_start + int(np.argmax(wave[geometry.search_start :] > peak_v / 2))
        edge = np.interp(peak_v / 2, wave[above - 1 : above + 1], [above - 1, above])
        for solve in range(1, _MAX_SOLVES + 1):
            if not geometry.search_start <= edge < geometry.search_end:
                break
            y = _cut(wave, float(edge) - geometry.lead_samples, geometry.fit_samples, band)
            y[~fitted] = 0
            # Moreau: a point is its projection onto a cone plus its projection onto the polar cone.
            x = q.T @ y - cone.T @ nnls(cone.T, q.T @ y, maxiter=10_000)[0]
            *coefficients, impulse = inverse_r @ x
            h = design.basis @ np.array(coefficients)
            if h[0] <= 0:
                break
            decay = Decay(h, impulse, np.clip(-impulse / h[0] * DECAY_STEP_NS, -_MAX_ONSET_NS, _MAX_ONSET_NS))
            if solve >= _MIN_SOLVES and abs(decay.onset_ns) <= _SETTLED_NS:
                return decay, float(np.linalg.norm(y - q @ x) / np.sqrt(fitted.sum()))
            stretch = np.clip(1 - _STRETCH_PER_IMPULSE * impulse / decay.area, 1, 2)
            edge += stretch * decay.onset_ns / design.sampling.sample_ns
        return None, np.inf


def _whitened_problem(design: ChannelDesign, irf: int) -> tuple[Floats, Floats, Floats]:
    """Q and R⁻¹ of the design matrix, and the constraints as unit rows on R times the unknowns."""
    q, r = np.linalg.qr(design.matrix(irf))
    inverse_r = np.linalg.inv(r)
    cone = np.vstack([third_differences(design.basis), end_conditions(design.basis)]) @ inverse_r[:-1]
    return q, inverse_r, cone / np.linalg.norm(cone, axis=1, keepdims=True)


def _levels(count: int) -> Floats:
    """The middles of that many equal shares."""
    return (np.arange(count) + 0.5) / count


def _cut(record: Floats, start: float, samples: int, band: float = 1.0) -> Floats:
    """`samples` values of a record from a fractional position on, with zeros past its end."""
    whole = int(np.floor(start))
    taps = interpolation_taps(np.asarray(start - whole), band)
    first = whole - (len(taps) // 2 - 1)
    padded = np.append(record, np.zeros(samples + len(taps)))
    return np.correlate(padded[first : first + samples + len(taps) - 1], taps)[:samples]


def _lags(shots: Floats, start: int, samples: int) -> Floats:
    """Each shot's delay: where its slope best matches the slope of their sum."""
    slope = np.diff(shots.sum(axis=0)[start : start + samples])
    reach = _MAX_LAG + 2
    lags = []
    for shot in shots:
        match = np.correlate(np.diff(shot[start - reach : start + samples + reach]), slope)
        best = 1 + int(match[1:-1].argmax())
        before, here, after = match[best - 1 : best + 2]
        # The peak of the parabola through those three.
        lags.append(best - reach + (after - before) / max(2 * (2 * here - before - after), 1e-30))
    return np.array(lags)
