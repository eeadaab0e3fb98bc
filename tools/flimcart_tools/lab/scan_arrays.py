"""A scan as NumPy arrays, for a lab's own Python."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_kernel.settings import QUANTILES
from flimcart_kernel.tables.design import DECAY_TIMES_NS
from flimcart_tools.lab.analysis.columns import tabulate
from flimcart_tools.lab.analysis.decays import block_fits
from flimcart_tools.lab.analysis.outcome import failure
from flimcart_tools.lab.analysis.request import Request
from flimcart_tools.lab.exponentials import MAX_COMPONENTS

MAX_POINTS = 250_000  # half an hour of scanning, and about 4 GB

_Path = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class ScanArrays:
    """Arrays are [point, channel, ...], and NaN where that channel has no fit.

    A points table has no waveforms, so their last axis is then empty.
    """

    table: dict[str, NDArray[Any]]
    """The columns of `flimcart analyze`, ready for `pandas.DataFrame`."""
    waveforms_v: NDArray[np.float32]
    """The mean of a point's shots, less its offset, the fibre's background and the reflection."""
    fits_v: NDArray[np.float32]
    """The decay convolved with the impulse response, at the waveform's samples."""
    waveform_times_ns: NDArray[np.float32]
    """Of those samples, from the pulse's rising edge."""
    decays_v: NDArray[np.float32]
    """The waveform that an instant laser and detector would give."""
    decay_times_ns: Floats
    """Of every decay's samples: 680 of them, 0.08 ns apart."""
    coefficients: NDArray[np.float32]
    """Of each decay: 14 Laguerre functions, then one for a very fast part. The lab's settings give 12."""
    cdt_ns: Floats
    """The times by which 1/32, 3/32 … 31/32 of the light has come. NaN unless the point is ok."""
    simulated: bool


def read_scan(
    path: _Path,
    *,
    background: _Path | None = None,
    detectors: Sequence[_Path] = (),
    calibration: _Path | None = None,
    model: _Path | None = None,
    positions: _Path | None = None,
    rate: float | None = None,
    context: str | None = None,
    lab_settings: bool = False,
    min_snr: float | None = None,
    rescore: bool = False,
    exponentials: int | None = None,
    track: bool = True,
) -> ScanArrays:
    """Analyse a lab scan, a recording or a points table, as `flimcart analyze` does with the same options.

    What that command would say of the scan is given as warnings. Input that cannot be used raises
    `flimcart_kernel.InputError`, which is a `ValueError`, or `flimcart.RecordingError`.
    """
    request = Request.from_arguments({"scan": path, **locals()})
    if exponentials not in (None, *range(1, MAX_COMPONENTS + 1)):
        raise InputError(f"exponentials is {exponentials}, not 1 to {MAX_COMPONENTS}")
    with request.open() as analysis:
        if analysis.points > MAX_POINTS:
            raise InputError(f"{path}: its {analysis.points} points are past the limit of {MAX_POINTS}")
        shape, parts, cdts = (analysis.points, analysis.channels), [], []
        curves = [np.empty((*shape, 0), np.float32)] * 5
        places_px = analysis.places_px() if track or not request.is_recording else None
        for block, columns in tabulate(analysis, places_px, exponentials):
            parts.append(columns)
            cdt_ns = block.points.features_ns[:, : analysis.channels * QUANTILES]
            cdts.append(
                np.where((block.status == "ok")[:, None], cdt_ns, np.nan).reshape(
                    -1, analysis.channels, QUANTILES
                )
            )
            for row, fit in block_fits(block):
                own = fit.trace.waveform_v, fit.trace.fit_v, fit.since_ns, fit.decay_v, fit.coefficients
                for index, values in enumerate(own):
                    if (more := len(values) - curves[index].shape[2]) > 0:
                        curves[index] = np.pad(
                            curves[index], [(0, 0), (0, 0), (0, more)], constant_values=np.nan
                        )
                    curves[index][block.first_point + row, fit.channel, : len(values)] = values
        table = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        for caveat in filter(
            None, [*analysis.caveats(), failure(analysis, Counter(table["status"].tolist()))]
        ):
            warnings.warn(f"{path}: {caveat}", stacklevel=2)
    waveforms_v, fits_v, times_ns, decays_v, coefficients = curves
    return ScanArrays(
        table,
        waveforms_v,
        fits_v,
        times_ns,
        decays_v,
        DECAY_TIMES_NS.copy(),
        coefficients,
        np.concatenate(cdts),
        analysis.simulated,
    )
