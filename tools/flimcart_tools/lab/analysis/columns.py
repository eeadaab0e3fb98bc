"""The table that `flimcart analyze` writes: a row for every point."""

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel.arrays import Floats
from flimcart_protocol.calls import label_of
from flimcart_tools.files.writing.kinds import table_headed
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.lab.analysis.blocks import Analysis, AnalyzedBlock
from flimcart_tools.lab.analysis.decays import block_fits

Columns = dict[str, NDArray[Any]]

_BY_CHANNEL = {
    "lifetime{}_ns": ".4f",
    "snr{}_db": ".2f",
    "intensity{}": ".6g",
    "intensity_ratio{}": ".4f",
    "residual{}": ".5f",
    "phasor_g{}": ".5f",
    "phasor_s{}": ".5f",
}
_FORMATS = {
    **_BY_CHANNEL,
    **dict.fromkeys(("point", "status", "label", "simulated", "scan", "context"), ""),
    **{"time_s": ".5f", "score": ".6f", "x_px": ".2f", "y_px": ".2f"},
    **{"ch{}_tau{}_ns": ".4f", "ch{}_fraction{}": ".4f", "ch{}_reduced_chi{}": ".3f"},
}


def tabulate(
    analysis: Analysis, places_px: Floats | None, exponentials: int | None
) -> Iterator[tuple[AnalyzedBlock, Columns]]:
    """A number that is missing is NaN, and text is empty."""
    numbers, scans, contexts = analysis.identities()
    for block, times_s in analysis.timed_blocks():
        points, rows, count = block.points, block.rows, len(block.status)
        total = points.intensities.sum(axis=1, keepdims=True)
        quantities = (
            *(points.lifetimes_ns, points.snr_db, points.intensities),
            points.intensities / np.where(total > 0, total, np.nan),
            *(points.residuals, points.phasors_g, points.phasors_s),
        )
        columns: Columns = {"point": numbers[rows], "time_s": times_s, "status": block.status}
        for name, values in zip(_BY_CHANNEL, quantities, strict=True):
            columns |= {name.format(channel): each for channel, each in enumerate(values.T, 1)}
        x_px, y_px = np.full((2, count), np.nan) if places_px is None else places_px[rows].T
        columns |= {
            "score": points.score,
            "label": np.array([_label(score) for score in points.score.tolist()]),
            "simulated": np.full(count, analysis.simulated),
            **{"scan": scans[rows], "context": contexts[rows], "x_px": x_px, "y_px": y_px},
        }
        yield block, columns | (_exponential_columns(block, exponentials) if exponentials else {})


def csv_rows(columns: Columns) -> Iterator[tuple[Any, ...]]:
    cells = []
    for name, values in columns.items():
        if form := _FORMATS[re.sub(r"\d", "{}", name)]:
            cells.append([format(value, form) if value == value else None for value in values.tolist()])
        else:
            cells.append((np.where(values, "true", "false") if values.dtype == bool else values).tolist())
    return zip(*cells, strict=True)


def own_table(output: Output) -> bool:
    """One that `analyze` wrote, unless someone has since put labels of their own in it."""
    name = "|".join(each.replace("{}", r"\d") for each in _FORMATS)
    if not table_headed(rf"point,time_s,status,(({name}),)+score,label,simulated(,({name}))*")(output):
        return False
    with output.path.open(encoding="utf-8", errors="replace", newline="") as file:
        try:
            return all(row["label"] == _label(float(row["score"] or "nan")) for row in csv.DictReader(file))
        except (ValueError, csv.Error):
            return False


def _label(score: float) -> str:
    return (label_of(score) or "") if score == score else ""


def _exponential_columns(block: AnalyzedBlock, components: int) -> Columns:
    values = np.full((*block.points.lifetimes_ns.shape, 2 * components + 1), np.nan)
    for row, channel_fit in block_fits(block):
        fit = channel_fit.exponentials(components)
        values[row, channel_fit.channel] = *fit.lifetimes_ns, *fit.fractions, fit.reduced_chi_squared
    each = range(1, components + 1)
    names = [*(f"tau{k}_ns" for k in each), *(f"fraction{k}" for k in each), "reduced_chi2"]
    return {
        f"ch{channel + 1}_{name}": values[:, channel, index]
        for channel in range(values.shape[1])
        for index, name in enumerate(names)
    }
