"""The guard for outputs that cannot be made again: a recording, a painted picture, corrected labels."""

from collections.abc import Sequence
from pathlib import Path

from flimcart_kernel import InputError
from flimcart_tools.files.output import prepare_output


def require_free(path: Path, inputs: Sequence[Path], *, overwrite: bool) -> None:
    prepare_output(path, inputs, over_recording=True)
    if path.is_file() and not overwrite:
        raise InputError(f"{path} already exists: choose another name, or give --overwrite")
