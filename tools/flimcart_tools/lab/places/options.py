"""The options by which `analyze`, `label` and `report` place a lab's scan."""

from pathlib import Path
from typing import Annotated

from typer import Option

_PANEL = "Places of a lab's scan"

Positions = Annotated[Path | None, Option(help="The lab's position file (.txt).", rich_help_panel=_PANEL)]
RefinedPositions = Annotated[
    Path | None,
    Option(help="A .mat of places, to replace that file's row for row.", rich_help_panel=_PANEL),
]
Video = Annotated[
    Path | None, Option(help="The scan's video, to place points by tracking.", rich_help_panel=_PANEL)
]
ReferenceFrame = Annotated[
    int | None,
    Option(min=1, help="The frame to show or label on. By default, the last.", rich_help_panel=_PANEL),
]
Picture = Annotated[
    Path | None,
    Option(help="A picture of the tissue, in place of that frame.", rich_help_panel=_PANEL),
]
Rate = Annotated[
    float | None, Option(metavar="HZ", help="The laser's rate, if the file has none.", rich_help_panel=_PANEL)
]
