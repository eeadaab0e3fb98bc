"""The kernel as Python calls it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.model import Model
from flimcart_kernel.chain._chain import SIZES, Chain
from flimcart_kernel.chain._readout import Readout
from flimcart_kernel.results import RAW_POINT, PointResult, PointResults, PointStatus, Trace
from flimcart_kernel.tables.tables import UNKNOWNS, Tables, from_blocks

_STATUSES = tuple(PointStatus)
_QUANTITIES = len(PointResult._fields) - 3


class Kernel:
    """Turns four shots on each channel into lifetimes and a score. Threads may share one.

    A model trained on simulated data gives scores only if `simulated_input` is set.
    """

    def __init__(
        self,
        tables: Tables,
        model: Model | None = None,
        simulated_input: bool = False,
        vectorized: bool = True,
    ) -> None:
        if model is not None:
            model.require_compatible(tables.settings, len(tables.channels))
        planes = model.quantized() if model is not None and (simulated_input or not model.simulated) else None
        self.tables = tables
        self.gives_calls = planes is not None
        chain = Chain(tables, planes, vectorized)
        self._readout = Readout(chain, tables.sampling.volts_per_count, tables.gain_curves)

    def process(self, shots: NDArray[np.int16], control_v: Sequence[float] | Floats) -> PointResult:
        """One point: counts as [channel, shot, sample], and each channel's control voltage."""
        status, score, statuses, values = self._readout.one(np.ascontiguousarray(shots), control_v)
        return PointResult(
            _STATUSES[status],
            score if self.gives_calls and not status else None,
            tuple([_STATUSES[each] for each in statuses]),
            *values,
        )

    def process_many(self, shots: NDArray[np.int16], control_v: Floats) -> PointResults:
        """Counts as [point, channel, shot, sample], and voltages as [point, channel]."""
        return self._run(shots, control_v, None)

    def trace(
        self, shots: NDArray[np.int16], control_v: Floats
    ) -> tuple[PointResults, list[list[Trace | None]]]:
        """As process_many, with the fit of each point and channel that got as far as one."""
        buffers = np.zeros((len(shots), len(self.tables.channels), SIZES["max_fit"] + UNKNOWNS), np.int32)
        points = self._run(shots, control_v, buffers)
        return points, [
            [self._trace(channel, *each) for channel, each in enumerate(zip(*point, strict=True))]
            for point in zip(points.measurements, buffers, strict=True)
        ]

    def _run(
        self, shots: NDArray[np.int16], control_v: Floats, traces: NDArray[np.int32] | None
    ) -> PointResults:
        raw = np.empty(len(shots), RAW_POINT)
        values = np.empty((len(shots), _QUANTITIES, len(self.tables.channels)))
        self._readout.many(
            np.ascontiguousarray(shots),
            np.ascontiguousarray(control_v, dtype=np.float64),
            raw.view(np.uint8).reshape(len(shots), RAW_POINT.itemsize),
            values,
            traces,
        )
        score = np.where(
            (raw["status"] == PointStatus.OK) & self.gives_calls, raw["score_q16"] / 2**16, np.nan
        )
        return PointResults(raw, score, *values.swapaxes(0, 1))

    def _trace(self, channel: int, measurement: np.void, buffer: NDArray[np.int32]) -> Trace | None:
        if not measurement["area_q8"]:
            return None
        tables, sampling = self.tables.channels[channel], self.tables.sampling
        geometry = tables.geometry
        volts = buffer / 256 * sampling.volts_per_count
        fit_v = volts[-UNKNOWNS:] @ from_blocks(tables.projection[measurement["irf"]]) / 2**30
        samples = np.arange(geometry.valid_samples)
        left_out = np.where((geometry.gap_start <= samples) & (samples < geometry.gap_end), np.nan, 0)
        times_ns = (measurement["window_q8"] / 256 + samples) * sampling.sample_ns
        return Trace(times_ns, volts[samples] + left_out, fit_v[samples] + left_out)
