import numpy as np

from flimcart.case.ground.shapes import PATH_STEP
from flimcart.drawing.outlines import pens
from flimcart.drawing.outlines.plan import Plan
from flimcart.drawing.outlines.shapes import Shape
from flimcart.tracking.anchors import Anchors
from flimcart.tracking.tissue_view import TissueView

STILL = TissueView.still((1280, 720))


class TornView(TissueView):
    """Shows 20 places of a line. The next 20 are hidden but whole, and the rest lie in scraps of four."""

    def sight(self, anchors):
        pixels, _ = STILL.sight(anchors)
        index = np.arange(len(pixels))
        pixels[40:, 1] += np.where(index[40:] // 4 % 2, -150, 150)
        return pixels, index < 20


def test_a_line_goes_on_over_hidden_tissue_but_is_not_scattered_where_that_is_torn():
    along = 100 + PATH_STEP * np.arange(80)
    rim = Shape(Anchors(np.column_stack([along, np.full(80, 360.0)]), 1), pens.CAVITY)

    (whole,) = Plan([rim]).outlines(STILL).strokes
    (torn,) = Plan([rim]).outlines(TornView(STILL.nodes, STILL.size)).strokes

    assert whole.runs == [(0, 79)]
    assert torn.runs == [(0, 39)]
