"""The file that `flimcart label` writes."""

from collections.abc import Iterable

from flimcart_tools.files.writing.outputs import Output
from flimcart_tools.files.writing.tables import write_csv


def write_labels(output: Output, numbers: Iterable[int], names: Iterable[str], *, simulated: bool) -> None:
    """Write each point's number, as `analyze` gives it, and its class's name."""
    mark = str(simulated).lower()
    rows = ((number, name, mark) for number, name in zip(numbers, names, strict=True))
    write_csv(output, ["point", "label", "simulated"], rows)
