"""How each kind of line looks. They differ in weight and pattern as well as in hue."""

from typing import NamedTuple

from flimcart.drawing.captions import AMBER, BLACK, SLATE, WHITE, YELLOW, Colour

_LILAC = (255, 190, 235)
_MINT = (200, 255, 150)
_GREY = (205, 205, 205)
_SKY = (255, 225, 150)


class Dashes(NamedTuple):
    """Counted in steps of a path."""

    drawn: int
    left_out: int


class Pen(NamedTuple):
    """The look of a line, and of its label."""

    colour: Colour
    weight: float  # in pixels at 720p
    ink: Colour  # of its label
    paper: Colour
    dashes: Dashes | None = None
    faint: bool = False  # half transparent, and with no dark casing


REGION = Pen(YELLOW, 4, BLACK, YELLOW)
REGION_ON_MAP = Pen(WHITE, 2, BLACK, WHITE)  # over a map that has colours of its own
MARGIN = Pen(WHITE, 2, WHITE, SLATE, Dashes(5, 2))
DOUBTFUL = Pen(WHITE, 2, BLACK, WHITE, Dashes(1, 1))
EARLIER = Pen(_LILAC, 3, BLACK, _LILAC, Dashes(2, 2))
EARLIER_LESSER = Pen(_LILAC, 1, BLACK, _LILAC, Dashes(2, 2))  # only doubtful, or a later region stands for it
SETTLED = Pen(_LILAC, 1, _LILAC, SLATE, Dashes(2, 2))
MARK = Pen(_MINT, 2, BLACK, _MINT)
CAVITY = Pen(_SKY, 2, _SKY, SLATE)
UNASSESSED = Pen(_GREY, 1, WHITE, SLATE, faint=True)
UNASSESSED_DOT = Pen(_GREY, 2, WHITE, SLATE)
UNPLACED = Pen(AMBER, 2, BLACK, AMBER, Dashes(1, 1))
