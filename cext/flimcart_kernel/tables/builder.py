"""Quantising each channel's design into the kernel's tables.

For each impulse response the design matrix is factored as Q·R. Q's columns are orthonormal, so one product
with the waveform gives the kernel the unconstrained fit, in *whitened* unknowns. R's inverse turns those into
the decay's coefficients, and turns the constraints on a decay's shape into a cone of unit rows.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.chain._chain import SIZES
from flimcart_kernel.instrument.calibration import MAX_CHANNELS, Calibration
from flimcart_kernel.instrument.probe import Probe
from flimcart_kernel.instrument.sampling import Sampling
from flimcart_kernel.settings import DECAY_SAMPLES, DECAY_STEP_NS, DECAY_WINDOW_NS, Settings
from flimcart_kernel.tables.design import DECAY_TIMES_NS, ChannelDesign, FitWindow, Response, design_channels
from flimcart_kernel.tables.interpolation import fit_band, interpolation_taps
from flimcart_kernel.tables.laguerre import end_conditions, third_differences
from flimcart_kernel.tables.tables import (
    UNKNOWNS,
    ChainLimits,
    ChannelTables,
    Ints,
    Tables,
    to_blocks,
)

_MAX_COUNTS = 1 << 17  # beyond any difference of two samples
_SPACING_ROUNDS = 20
_NODE_POWER = 6  # how late the cumulative decay's nodes begin to spread
_CACHED_FACTORS = 256  # of about 40 kB each


class _Factors(NamedTuple):
    """What one response's design matrix is factored into."""

    q: Floats
    inverse: Floats  # of R
    stretch: float  # the most that the inverse lengthens a vector by
    cone: Floats


def build_tables(calibration: Calibration, sampling: Sampling, probe: Probe, settings: Settings) -> Tables:
    """The tables for one cart and probe."""
    subtracted = settings.reflection == "subtract" and probe.plateau_seen
    designs = design_channels(calibration, sampling, probe, settings)
    taps_q13, taps_q30 = _taps(sampling.sample_ns)
    return Tables(
        sampling,
        settings,
        _limits(sampling, settings),
        tuple(_channel(design, design.probe.reflection if subtracted else 0) for design in designs),
        taps_q13.copy(),
        taps_q30.copy(),
        _quantized(_cdf_nodes() * DECAY_STEP_NS, 16),
        _gain_curves(calibration),
    )


@lru_cache(2)
def _taps(sample_ns: float) -> tuple[NDArray[np.int16], Ints]:
    """For each phase, the filter that aligns shots and the one that cuts out the samples to fit."""
    fractions = np.arange(SIZES["phases"]) / SIZES["phases"]
    taps = interpolation_taps(fractions)
    # Rounding the running sum keeps each filter's gain at exactly one, so that the offset cancels.
    taps_q13 = np.diff(np.rint(np.cumsum(taps, axis=1) * 2**13), prepend=0).astype(np.int16)
    return taps_q13, _quantized(interpolation_taps(fractions, fit_band(sample_ns)), 30)


def _limits(sampling: Sampling, settings: Settings) -> ChainLimits:
    def counts(volts: float) -> int:
        return min(round(volts / sampling.volts_per_count), _MAX_COUNTS)

    return ChainLimits(
        record_samples=sampling.record_samples,
        clip_low=int(sampling.clip_low_count),
        clip_high=int(sampling.clip_high_count),
        min_peak=counts(settings.min_peak_v),
        max_peak=counts(settings.max_peak_v),
        min_snr_power=round(10 ** (settings.min_snr_db / 10)),
        max_residual_q16=round(settings.max_residual * 2**16),
        sample_ns_q16=round(sampling.sample_ns * 2**16),
        step_ns_q16=round(DECAY_STEP_NS * 2**16),
        window_ns_q16=round(DECAY_WINDOW_NS * 2**16),
        max_steps=settings.max_steps,
    )


def _channel(design: ChannelDesign, reflection: float) -> ChannelTables:
    irfs = range(len(design.responses))
    basis_bytes = design.basis.tobytes()  # an array cannot be a cache's key
    window = design.window
    factors = [_factors(response, window, basis_bytes) for response in design.responses]
    q = np.array([each.q for each in factors])
    inverse = np.array([each.inverse for each in factors])
    cone = np.array([each.cone for each in factors])
    # The inverse is stored over this power of two, so that it lengthens no vector.
    exponent = max(math.ceil(math.log2(max(each.stretch for each in factors))), 0)
    square_inverse = _padded(_padded(inverse).swapaxes(1, 2)).swapaxes(1, 2)  # in both its rows and columns
    return ChannelTables(
        design.geometry,
        echo_delay_q8=round(design.probe.plateau_ns / design.sampling.sample_ns * 256),
        echo_gain_q30=round(reflection * 2**30),
        coefficient_exponent=exponent,
        irf_uv=_quantized(design.control_v * 1e6, 0),
        background=_quantized(np.array([design.background_templates(irf) for irf in irfs]), 30),
        projection=_quantized(to_blocks(_padded(q).swapaxes(1, 2)), 30),
        cone=_quantized(to_blocks(_padded(cone)), 30),
        coefficients=_quantized(to_blocks(square_inverse), 30 - exponent),
        decay=_decay_table(basis_bytes).copy(),
    )


@lru_cache(_CACHED_FACTORS)
def _factors(response: Response, window: FitWindow, basis_bytes: bytes) -> _Factors:
    """These are most of the tables' cost, and are the same for each new probe on a cart."""
    basis = _basis_of(basis_bytes)
    q, r = np.linalg.qr(window.matrix(response, basis))
    inverse = np.asarray(np.linalg.inv(r), float)
    # The impulse, which is last, is free of the constraints.
    cone = _thinned_cone(basis, inverse[:-1])
    return _Factors(q, inverse, float(np.linalg.norm(inverse, 2)), cone)


@lru_cache(MAX_CHANNELS)
def _decay_table(basis_bytes: bytes) -> Ints:
    return _quantized(to_blocks(_padded(_decay_rows(_basis_of(basis_bytes)))), 25)


def _basis_of(basis_bytes: bytes) -> Floats:
    return np.frombuffer(basis_bytes).reshape(DECAY_SAMPLES, -1)


def _thinned_cone(basis: Floats, to_coefficients: Floats) -> Floats:
    """Unit constraint rows on the whitened unknowns, evenly spaced by angle, with a coarse sample first."""
    ends = _unit_rows(end_conditions(basis) @ to_coefficients)
    rows = _unit_rows(third_differences(basis) @ to_coefficients)
    turns = np.linalg.norm(np.diff(rows, axis=0), axis=1)
    wanted = SIZES["cone_rows"] - len(ends)
    # Where rows turn faster than the spacing, all are kept, and the others share what is left.
    for _ in range(_SPACING_ROUNDS):
        turns = np.minimum(turns, turns.sum() / (wanted - 1))
    angles = np.r_[0, np.cumsum(turns)]
    kept = np.interp(np.linspace(0, angles[-1], wanted), angles, np.arange(len(rows))).round().astype(int)
    coarse = np.linspace(0, wanted - 1, SIZES["coarse_rows"] - len(ends)).round().astype(int)
    return np.vstack([ends, rows[kept[coarse]], rows[np.delete(kept, coarse)]])


def _unit_rows(matrix: Floats) -> Floats:
    return np.asarray(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))


def _cdf_nodes() -> Floats:
    """Decay samples at which the cumulative decay is tabulated: every one at first, then ever fewer."""
    nodes = np.arange(SIZES["cdf_nodes"])
    return np.asarray(nodes + np.rint((DECAY_SAMPLES - nodes[-1]) * (nodes / nodes[-1]) ** _NODE_POWER))


def _decay_rows(basis: Floats) -> Floats:
    """What the kernel reads off a decay, as rows on (coefficients, impulse). _layout.pxd names them."""
    angle = 2 * np.pi * DECAY_TIMES_NS / DECAY_WINDOW_NS
    cumulative = np.vstack([np.zeros(basis.shape[1]), np.cumsum(basis, axis=0)])
    summary = [
        np.r_[basis[0], 0],
        np.r_[cumulative[0], 1],
        np.r_[cumulative[-1], 1],
        np.r_[DECAY_TIMES_NS / DECAY_WINDOW_NS @ basis, 0],
        np.r_[np.cos(angle) @ basis, 1],
        np.r_[np.sin(angle) @ basis, 0],
    ]
    unused = np.zeros((SIZES["summary_rows"] - len(summary), basis.shape[1] + 1))
    with_impulse = np.column_stack([cumulative, np.ones(len(cumulative))])
    return np.vstack([*summary, unused, with_impulse[_cdf_nodes().astype(int)]])


def _gain_curves(calibration: Calibration) -> Floats:
    """For each channel, some control voltages and the inverse of its gain at each."""
    # One more voltage makes even a single measured gain a curve.
    volts = np.unique(np.concatenate([[-1.0], *(each.gain_control_v for each in calibration.detectors)]))
    return np.array([[volts, 1 / detector.gains_at(volts)] for detector in calibration.detectors])


def _padded(matrix: Floats) -> Floats:
    """With zero columns for the unknowns that a lower order leaves unused."""
    padded = np.zeros((*matrix.shape[:-1], UNKNOWNS))
    padded[..., : matrix.shape[-1]] = matrix
    return padded


def _quantized(values: Floats, fraction_bits: int) -> Ints:
    return np.ascontiguousarray(np.rint(values * 2.0**fraction_bits), dtype=np.int32)
