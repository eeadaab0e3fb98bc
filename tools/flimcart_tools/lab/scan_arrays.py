"""A scan as NumPy arrays, for a lab's own Python."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence

from flimcart_kernel import InputError
from flimcart_tools.lab.analysis.columns import tabulate
from flimcart_tools.lab.analysis.request import Request
from flimcart_tools.lab.analysis.results.curves import MAX_POINTS as MAX_POINTS
from flimcart_tools.lab.analysis.results.curves import CurveGatherer
from flimcart_tools.lab.analysis.results.curves import ScanArrays as ScanArrays
from flimcart_tools.lab.analysis.results.outcome import failure
from flimcart_tools.lab.analysis.results.table_file import TableFile

_Path = str | os.PathLike[str]


def read_scan(
    path: _Path,
    *,
    background: _Path | None = None,
    detectors: Sequence[_Path] = (),
    calibration: _Path | None = None,
    model: _Path | None = None,
    positions: _Path | None = None,
    refined_positions: _Path | None = None,
    video: _Path | None = None,
    reference_frame: int | None = None,
    rate: float | None = None,
    context: str | None = None,
    site: str | None = None,
    lab_settings: bool = False,
    min_snr: float | None = None,
    rescore: bool = False,
    exponentials: int | None = None,
    track: bool = True,
) -> ScanArrays:
    """Analyse a lab scan, a recording or a points table, as `flimcart analyze` does with the same options.

    What that command would say of the scan is given as warnings.

    Args:
        path: A lab scan (`.tdms` or `_lite.mat`), a recording or a points table, of up to `MAX_POINTS`.
        background: The case's background (`.tdms`). Without it, the fibre's light is modelled.
        detectors: A detector file (`.mat`) for each channel, in order.
        calibration: A calibration file, in place of `detectors`.
        model: A model file to score with, in place of any recorded. Its settings are used.
        positions: The lab's position file (`.txt`).
        refined_positions: A `.mat` whose places replace that file's, row for row.
        video: The scan's video, to place the points by tracking.
        reference_frame: The frame of that video that places refer to, from 1. By default, the last.
        rate: The laser's rate in Hz, if the file has none.
        context: What was scanned, if the file does not say. By default, "cavity".
        site: The anatomical site, for a model that holds several.
        lab_settings: Deconvolve as the lab's MATLAB tool does.
        min_snr: Points under this signal-to-noise ratio, in dB, are weak.
        rescore: Work a recording out afresh, even if an older release made it.
        exponentials: Also fit this many exponentials to each channel, from 1 to 3.
        track: False leaves a video untracked, and a recording's points unplaced.

    Raises:
        flimcart_kernel.InputError: For input that cannot be used. It is a `ValueError`.
        flimcart.RecordingError: For a recording that cannot be read.
    """
    request = Request.from_arguments({"scan": path, **locals()})
    if exponentials is not None:
        from flimcart_tools.lab.exponentials import MAX_COMPONENTS  # it loads SciPy

        if exponentials not in range(1, MAX_COMPONENTS + 1):
            raise InputError(f"exponentials is {exponentials}, not 1 to {MAX_COMPONENTS}")
    with request.open() as analysis:
        try:
            gatherer = CurveGatherer(analysis, TableFile(request.own_columns))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        for block, columns in tabulate(analysis, request.places_px(analysis), exponentials):
            gatherer.add(block, columns)
        arrays = gatherer.arrays()
        failed = failure(analysis, Counter(arrays.table["status"].tolist()))
        for caveat in filter(None, [*analysis.caveats(), failed]):
            warnings.warn(f"{path}: {caveat}", stacklevel=2)
    return arrays
