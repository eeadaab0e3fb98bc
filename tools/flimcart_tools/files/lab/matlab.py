"""MATLAB's `.mat` files, in either format."""

import warnings
from pathlib import Path
from typing import Any

from flimcart_kernel import InputError
from flimcart_tools.files.names import by_plain_name

MAX_BYTES = 512 << 20


def read_variables(path: Path, max_bytes: int = MAX_BYTES) -> dict[str, Any]:
    """A file's variables by their plain names. A struct is a dict, and a cell array a list.

    Raises `InputError` for a file that is missing, too large or damaged.
    """
    from pymatreader import read_mat  # it loads SciPy

    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if size > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes >> 20} MB")
    try:
        with warnings.catch_warnings(action="ignore"):  # about MATLAB's objects, which the caller explains
            return by_plain_name(read_mat(path).items())
    except Exception as error:  # the parsers raise whatever they first trip on
        raise InputError(f"{path}: damaged, or not a MATLAB .mat file ({error})") from error
