"""The Marcu lab's deconvolution, in NumPy and SciPy, as the yardstick for the kernel's speed.

The shots are aligned, averaged and upsampled. A golden-section search then finds the shift at which a
constrained Laguerre fit leaves least. Whatever does not depend on the waveform is worked out once for each
instrument response (IRF).
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq
from scipy.optimize import nnls

from flimcart_kernel import Calibration, Probe, Sampling, Settings
from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import DECAY_SAMPLES, DECAY_STEP_NS
from flimcart_kernel.tables.design import DECAY_TIMES_NS, ChannelDesign, design_channels
from flimcart_kernel.tables.laguerre import third_differences

_PEAK_SAMPLE = 68
_LEFT_OUT = slice(425, 550)  # the reflection
_SEARCH_NS = 1.6  # either way from where the peaks coincide
_SOLVES = 22  # narrows that to 0.1 ps, as the lab's tolerance does
_GOLDEN = (np.sqrt(5) - 1) / 2


@dataclass(frozen=True, eq=False)
class Problem:
    """With irf ∗ B = QR and x = R c: minimise |x − Qᵀy|² subject to cone · x ≤ 0."""

    q: Floats
    cone: Floats  # 677 unit rows
    to_decay: Floats

    def lifetime_ns(self, x: Floats) -> float:
        h = self.to_decay @ x
        return float(DECAY_TIMES_NS @ h / h.sum())


@dataclass(frozen=True, eq=False)
class Fit:
    problem: Problem
    target: Floats  # Qᵀy at the best shift, for a y of unit length
    x: Floats

    @property
    def lifetime_ns(self) -> float:
        return self.problem.lifetime_ns(self.x)


class _Trial(NamedTuple):
    """The fit at one shift."""

    residual: float
    shift_ns: float
    fit: Fit


class LabMethod:
    """Takes what `build_tables` takes, with the lab's own settings."""

    def __init__(self, calibration: Calibration, sampling: Sampling, probe: Probe) -> None:
        self._designs = design_channels(calibration, sampling, probe, Settings.lab())
        self._problem = cache(_problem)
        self._padded = next_fast_len(sampling.record_samples + 64, real=True)
        self._upsampled = round(self._padded * sampling.sample_ns / DECAY_STEP_NS)
        self._turns = 2j * np.pi * rfftfreq(self._padded, sampling.sample_ns)

    def process(self, shots: NDArray[np.int16], control_v: Floats) -> list[Fit]:
        """Each channel's fit, from one point's [channel, shot, sample]."""
        channels = zip(self._designs, shots, control_v, strict=True)
        return [self._channel(design, own_shots, own_v) for design, own_shots, own_v in channels]

    def _channel(self, design: ChannelDesign, shots: NDArray[np.int16], control_v: float) -> Fit:
        problem = self._problem(design, design.nearest_irf(control_v))
        spectrum = self._averaged(design, shots)
        start_ns = (irfft(spectrum, self._upsampled).argmax() - _PEAK_SAMPLE) * DECAY_STEP_NS

        def solve(shift_ns: float) -> _Trial:
            y = irfft(spectrum * np.exp(self._turns * shift_ns), self._upsampled)[:DECAY_SAMPLES]
            y[_LEFT_OUT] = 0
            target = y @ problem.q / np.linalg.norm(y)
            x = target - nnls(problem.cone.T, target, maxiter=10_000)[0] @ problem.cone
            return _Trial(1 - x @ x, shift_ns, Fit(problem, target, x))

        # A decay peaks later than its IRF, so the search looks mostly earlier.
        low_ns = start_ns - 1.5 * _SEARCH_NS
        high_ns = start_ns + 0.5 * _SEARCH_NS
        left = solve(high_ns - _GOLDEN * (high_ns - low_ns))
        right = solve(low_ns + _GOLDEN * (high_ns - low_ns))
        for _ in range(_SOLVES - 2):
            if left.residual < right.residual:
                high_ns = right.shift_ns
                right = left
                left = solve(high_ns - _GOLDEN * (high_ns - low_ns))
            else:
                low_ns = left.shift_ns
                left = right
                right = solve(low_ns + _GOLDEN * (high_ns - low_ns))
        return min(left, right, key=lambda trial: trial.residual).fit

    def _averaged(self, design: ChannelDesign, shots: NDArray[np.int16]) -> NDArray[np.complex128]:
        """The spectrum of the aligned shots' mean, less offset and background."""
        baseline = design.geometry.baseline_samples
        records = shots - shots[:, :baseline].mean()
        background = design.probe.background_v
        if background is not None:
            plateau = slice(baseline, baseline + design.geometry.plateau_samples)
            scale = records[:, plateau].mean() / background[plateau].mean()
            records = records - scale * background
        spectra = rfft(records, self._padded)
        fine = irfft(spectra, self._upsampled)
        edges_ns = (fine > fine.max(axis=1, keepdims=True) / 2).argmax(axis=1) * DECAY_STEP_NS
        lags_ns = edges_ns - edges_ns.mean()
        return np.asarray((spectra * np.exp(self._turns * lags_ns[:, None])).mean(axis=0))


def _problem(design: ChannelDesign, irf: int) -> Problem:
    response = design.responses[irf]
    times_ns = (np.arange(DECAY_SAMPLES) - _PEAK_SAMPLE) * DECAY_STEP_NS
    times_ns += times_ns[response(times_ns).argmax()]
    matrix = response(times_ns[:, None] - DECAY_TIMES_NS) @ design.basis
    matrix[_LEFT_OUT] = 0
    q, r = np.linalg.qr(matrix)
    to_decay = design.basis @ np.linalg.inv(r)
    cone = third_differences(to_decay)
    return Problem(q, cone / np.linalg.norm(cone, axis=1, keepdims=True), to_decay)
