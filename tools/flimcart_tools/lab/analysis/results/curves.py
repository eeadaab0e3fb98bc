"""Gathers a scan's waveforms, decays and features into arrays, for a lab's own Python or MATLAB."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import QUANTILES
from flimcart_kernel.tables.design import DECAY_TIMES_NS
from flimcart_tools.lab.analysis.blocks import Analysis, AnalyzedBlock
from flimcart_tools.lab.analysis.columns import Columns
from flimcart_tools.lab.analysis.decays import ChannelFit, block_fits, coefficients_and_decays
from flimcart_tools.lab.analysis.results.table_file import TableFile

MAX_POINTS = 250_000  # half an hour of scanning, and about 4 GB

_CURVES = ("waveforms_v", "fits_v", "waveform_times_ns", "decays_v", "coefficients")


@dataclass(frozen=True, eq=False)
class ScanArrays:
    """Arrays are [point, channel, ...], and NaN where that channel has no fit.

    A points table has no waveforms, so their last axis is then empty.
    """

    table: dict[str, NDArray[Any]]
    """The columns of `flimcart analyze`, with any that a lab added, ready for `pandas.DataFrame`."""
    waveforms_v: NDArray[np.float32]
    """The mean of a point's shots, less its offset, the fibre's background and the reflection."""
    fits_v: NDArray[np.float32]
    """The decay convolved with the impulse response, at the waveform's samples."""
    waveform_times_ns: NDArray[np.float32]
    """The times of those samples, from the pulse's rising edge."""
    decays_v: NDArray[np.float32]
    """The waveform that an instant laser and detector would give."""
    decay_times_ns: Floats
    """The times of every decay's samples: 680 of them, 0.08 ns apart."""
    coefficients: NDArray[np.float32]
    """Each decay's: 14 for Laguerre functions, then one for a very fast part. The lab's settings give 12."""
    cdt_ns: Floats
    """The times by which 1/32, 3/32 … 31/32 of the light has come. NaN unless the point is ok."""
    simulated: bool
    """Whether the scan or its calibration is marked as simulated."""


class CurveGatherer:
    """`add` takes each block of one analysis, in order, and `arrays` then gives them all."""

    def __init__(self, analysis: Analysis, table_file: TableFile) -> None:
        if analysis.points > MAX_POINTS:
            raise InputError(f"{analysis.points} points are past the limit of {MAX_POINTS} for arrays")
        shape = analysis.points, analysis.channels
        self._simulated = analysis.simulated
        self._table_file = table_file
        self._parts: list[Columns] = []
        self._cdt_ns = np.empty((*shape, QUANTILES))
        self._curves = {name: np.empty((*shape, 0), np.float32) for name in _CURVES}

    def add(self, block: AnalyzedBlock, columns: Columns) -> None:
        self._parts.append(columns)
        cdt_ns = self._cdt_ns[block.rows]
        cdt_ns[:] = block.points.features_ns[:, : cdt_ns[0].size].reshape(cdt_ns.shape)
        cdt_ns[block.status != "ok"] = np.nan

        by_channel: dict[int, dict[int, ChannelFit]] = {}
        for row, fit in block_fits(block):
            by_channel.setdefault(fit.channel, {})[block.first_point + row] = fit
        for channel, by_point in by_channel.items():
            points = list(by_point)
            fits = list(by_point.values())
            coefficients, decays_v = coefficients_and_decays(fits)
            self._put("waveforms_v", points, channel, np.array([fit.trace.waveform_v for fit in fits]))
            self._put("fits_v", points, channel, np.array([fit.trace.fit_v for fit in fits]))
            self._put("waveform_times_ns", points, channel, fits[0].since_ns)
            self._put("decays_v", points, channel, decays_v)
            self._put("coefficients", points, channel, coefficients)

    def arrays(self) -> ScanArrays:
        table = {}
        for name in self._parts[0]:
            values = np.concatenate([part[name] for part in self._parts])
            table[name] = values.astype(str) if values.dtype == object else values
        return ScanArrays(
            table=self._table_file.with_own_columns(table),
            decay_times_ns=DECAY_TIMES_NS.copy(),
            cdt_ns=self._cdt_ns,
            simulated=self._simulated,
            **self._curves,
        )

    def _put(self, name: str, points: list[int], channel: int, values: Floats) -> None:
        """Channels and scans differ in their samples, so an array is as wide as its widest so far."""
        width = values.shape[-1]
        held = self._curves[name]
        if width > held.shape[2]:
            self._curves[name] = np.full((*held.shape[:2], width), np.nan, np.float32)
            self._curves[name][..., : held.shape[2]] = held
        self._curves[name][points, channel, :width] = values
