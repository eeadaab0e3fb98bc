"""The kernel as Python calls it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_kernel.calls.caller import Caller
from flimcart_kernel.calls.model import Model
from flimcart_kernel.chain._chain import SIMD, SIZES, Chain
from flimcart_kernel.chain._readout import PickupMemory, Readout
from flimcart_kernel.results import RAW_POINT, PointResult, PointResults, PointStatus, Trace
from flimcart_kernel.tables.tables import UNKNOWNS, Tables, from_blocks

# It rises with each change that gives other bits for the same shots, tables and model.
CHAIN_REVISION = 3

_QUANTITIES = len(PointResult._fields) - PointResult._fields.index("lifetimes_ns")


class Kernel:
    """Turns four shots on each channel into lifetimes and a score.

    Scores adapt to the patient, and pickup is judged over successive points, so it serves one scan,
    in order, from one thread at a time.

    `tables` are from `build_tables`. With no `model`, or one that `why_no_calls` refuses for this
    `simulated_input` and scan `context`, it gives lifetimes alone. `simd` is one of `SIMD_PATHS`.
    Raises InputError if the model does not fit the tables' settings.
    """

    def __init__(
        self,
        tables: Tables,
        model: Model | None = None,
        simulated_input: bool = False,
        simd: str = SIMD,
        *,
        context: str | None = None,
    ) -> None:
        if model is not None:
            model.require_compatible(tables.settings, len(tables.channels))
        caller = Caller(model, simulated_input, context) if model else None
        self._use(caller if caller and not caller.no_calls else None)
        self.tables = tables
        self._simd = simd
        self._pickup = PickupMemory()
        self._readout = Readout(Chain(tables, simd), tables.sampling.volts_per_count, tables.gain_curves)

    def with_tables(self, tables: Tables) -> "Kernel":
        """A kernel for the same scan: the two share what either learns of the patient."""
        if self._caller:
            self._caller.model.require_compatible(tables.settings, len(tables.channels))
        other = Kernel(tables, simd=self._simd)
        other._use(self._caller)
        other._pickup = self._pickup
        return other

    def process(self, shots: NDArray[np.int16], control_v: Sequence[float] | Floats) -> PointResult:
        """Process one point: counts as [channel, shot, sample], and each channel's control voltage.

        Raises InputError if either has the wrong shape.
        """
        return self._readout.one(shots, control_v, self._pickup, self._scorer, self._with_cdt)

    def process_many(
        self,
        shots: NDArray[np.int16],
        control_v: Floats,
        adaptation: Sequence[Sequence[int]] | None = None,
        disturbed: Sequence[bool] | None = None,
    ) -> PointResults:
        """Process many points: counts as [point, channel, shot, sample], and voltages as [point, channel].

        Given each point's recorded `adaptation`, it repeats the box's scores, and learns nothing.
        Pickup is judged over these points alone, in order, unless `disturbed` says where the box found it.
        """
        points = self._run(shots, control_v, None, disturbed)
        if self._caller:
            calls = self._caller.call(points.features_ns, points.light, adaptation)
            points.score[:] = calls.score
            points.status[calls.blood] = PointStatus.BLOOD
        return points

    def trace(
        self, shots: NDArray[np.int16], control_v: Floats
    ) -> tuple[PointResults, list[list[Trace | None]]]:
        """The fit of each point and channel that got as far as one. It gives no scores."""
        buffers = np.zeros((len(shots), len(self.tables.channels), SIZES["max_fit"] + UNKNOWNS), np.int32)
        points = self._run(shots, control_v, buffers)
        by_channel = [
            self._traces(channel, points.measurements[:, channel], buffers[:, channel])
            for channel in range(len(self.tables.channels))
        ]
        return points, [list(each) for each in zip(*by_channel, strict=True)]

    def _use(self, caller: Caller | None) -> None:
        self._caller = caller
        self.gives_calls = caller is not None
        self._scorer = caller.scorer if caller else None
        self._with_cdt = bool(caller and caller.model.needs_shape)

    def _run(
        self,
        shots: NDArray[np.int16],
        control_v: Floats,
        traces: NDArray[np.int32] | None,
        disturbed: Sequence[bool] | None = None,
    ) -> PointResults:
        raw = np.empty(len(shots), RAW_POINT)
        values = np.empty((len(shots), _QUANTITIES, len(self.tables.channels)))
        self._readout.many(
            np.ascontiguousarray(shots),
            np.ascontiguousarray(control_v, dtype=np.float64),
            raw.view(np.uint8).reshape(len(shots), RAW_POINT.itemsize),
            values,
            traces,
            None if disturbed is None else np.array(disturbed, np.uint8),
        )
        return PointResults(raw, np.full(len(shots), np.nan), *values.swapaxes(0, 1))

    def _traces(
        self, channel: int, measurements: NDArray[np.void], buffers: NDArray[np.int32]
    ) -> list[Trace | None]:
        """One channel's trace for each point. Points that used the same IRF are worked out together."""
        tables = self.tables.channels[channel]
        sampling = self.tables.sampling
        geometry = tables.geometry
        samples = np.arange(geometry.valid_samples)
        left_out = np.where((geometry.gap_start <= samples) & (samples < geometry.gap_end), np.nan, 0)
        volts_per_unit = sampling.volts_per_count / 256
        fitted = measurements["area_q8"] != 0
        traces: list[Trace | None] = [None for _ in measurements]
        for irf in set(measurements["irf"][fitted].tolist()):
            rows = np.flatnonzero(fitted & (measurements["irf"] == irf))
            unknowns_v = buffers[rows, -UNKNOWNS:] * volts_per_unit
            projection = from_blocks(tables.projection[irf])[:, : len(samples)] / 2**30
            to_coefficients = from_blocks(tables.coefficients[irf]) / 2 ** (30 - tables.coefficient_exponent)
            times_ns = (measurements["window_q8"][rows, None] / 256 + samples) * sampling.sample_ns
            waveforms_v = buffers[rows, : len(samples)] * volts_per_unit + left_out
            fits_v = unknowns_v @ projection + left_out
            coefficients_v = unknowns_v @ to_coefficients.T
            found = map(Trace, times_ns, waveforms_v, fits_v, coefficients_v)
            for row, trace in zip(rows.tolist(), found, strict=True):
                traces[row] = trace
        return traces
