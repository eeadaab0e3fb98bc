"""The `.mat` of `flimcart analyze --mat`, in version 5 of MATLAB's format, which Octave reads too."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import scipy.io
from numpy.typing import NDArray

from flimcart_kernel import InputError
from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.lab.analysis.blocks import Analysis
from flimcart_tools.lab.analysis.columns import Columns, Sink
from flimcart_tools.lab.analysis.results.curves import CurveGatherer
from flimcart_tools.lab.analysis.results.table_file import TableFile, unused_name

_MAX_VARIABLE_BYTES = 2**31 - 1024
_MAX_FIELD_CHARACTERS = 26  # of the 31 that the format allows, which leaves room for a number
_FREE_TEXT_BYTES = 116  # with which the format begins


@contextmanager
def matlab_writer(output: Output, analysis: Analysis, table_file: TableFile) -> Iterator[Sink]:
    """Gives a sink, and then writes `ScanArrays` under their own names. The table is the struct `points`."""
    gatherer = CurveGatherer(analysis, table_file)
    yield gatherer.add
    arrays = gatherer.arrays()
    if arrays.decays_v.nbytes > _MAX_VARIABLE_BYTES:
        raise InputError(f"{output.path}: the decays are past the 2 GB that a .mat variable may hold")
    points: Columns = {}
    for name, values in arrays.table.items():
        points[unused_name(_field_name(name), points)] = _as_matlab_holds(values)
    curves = {field.name: getattr(arrays, field.name) for field in fields(arrays) if field.name != "table"}
    with output.draft() as draft, draft.open("r+b") as file:
        scipy.io.savemat(file, {"points": points, **curves}, oned_as="column")
        file.seek(0)
        file.write(f"MATLAB 5.0 MAT-file. {output.stamp}".ljust(_FREE_TEXT_BYTES).encode())


def _as_matlab_holds(values: NDArray[Any]) -> NDArray[Any]:
    """Text as a cell array, and whole numbers as doubles, since MATLAB's integers round every result."""
    if values.dtype.kind == "U":
        return values.astype(object)
    return values.astype(float) if values.dtype.kind == "i" else values


def _field_name(column: str) -> str:
    """MATLAB's names begin with a letter, and hold only letters, digits and underscores."""
    name = re.sub(r"\W+", "_", column, flags=re.ASCII)
    if not name[:1].isalpha():
        name = f"x{name}"
    return name[:_MAX_FIELD_CHARACTERS]
