"""The table that `flimcart analyze` writes: a row for every point. docs/lab.md describes its columns."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart.tracking.anchors import Anchors
from flimcart_kernel import PointResults
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.tables.call_labels import labels_of
from flimcart_tools.lab.analysis.blocks import Analysis, AnalyzedBlock

Columns = dict[str, NDArray[Any]]
Sink = Callable[[AnalyzedBlock, Columns], None]  # takes each block of a scan, in order


def tabulate(
    analysis: Analysis, places_px: Floats | None, exponentials: int | None
) -> Iterator[tuple[AnalyzedBlock, Columns]]:
    """Each block with its columns. A missing number is NaN, and missing text is empty."""
    identities = analysis.identities()
    xy_px = np.broadcast_to(np.nan, (analysis.points, 2)) if places_px is None else np.asarray(places_px)
    for block, times_s in analysis.timed_blocks():
        rows = block.rows
        columns: Columns = {
            "point": identities.numbers[rows],
            "time_s": times_s,
            "status": block.status,
            **_channel_columns(block.points),
            "score": block.points.score,
            "label": labels_of(block.points.score),
            "simulated": np.full(len(block.status), analysis.simulated),
            "scan": identities.scans[rows],
            "context": identities.contexts[rows],
            "x_px": xy_px[rows, 0],
            "y_px": xy_px[rows, 1],
        }
        if identities.untrusted is not None:
            columns["untrusted"] = identities.untrusted[rows]
        if isinstance(places_px, Anchors):
            columns["piece"] = places_px.piece[rows]
        if identities.sites is not None:
            columns["site"] = identities.sites[rows]
        if exponentials:
            from flimcart_tools.lab.analysis.exponential_fits import exponential_columns  # it loads SciPy

            columns |= exponential_columns(block, exponentials)
        yield block, columns


def _channel_columns(points: PointResults) -> Columns:
    total = points.intensities.sum(axis=1, keepdims=True)
    quantities = {
        "lifetime{}_ns": points.lifetimes_ns,
        "snr{}_db": points.snr_db,
        "intensity{}": points.intensities,
        "intensity_ratio{}": points.intensities / np.where(total > 0, total, np.nan),
        "residual{}": points.residuals,
        "phasor_g{}": points.phasors_g,
        "phasor_s{}": points.phasors_s,
    }
    return {
        name.format(channel): column
        for name, values in quantities.items()
        for channel, column in enumerate(values.T, 1)
    }
