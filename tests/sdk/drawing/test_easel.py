"""What is kept from frame to frame must never show in the picture."""

import itertools

import numpy as np
import pytest

from flimcart import MapType, Overlay, Style
from flimcart.drawing.boxes import in_pixels, overlaps_any
from flimcart.drawing.easel import Easel
from flimcart.drawing.figure import Figure
from flimcart.drawing.outlines import pens
from flimcart.drawing.outlines.labels import Label
from flimcart.drawing.outlines.plan import Outlines
from flimcart.tracking.anchors import Anchor
from flimcart.tracking.tissue_view import TissueView
from support.host.scanned_cases import PATCH, ScannedCase, StillView, circle

SIZE = (640, 360)


def view_moved_by(x, y):
    return StillView(TissueView.still(SIZE).nodes - (x, y), SIZE)


@pytest.fixture(scope="module")
def crowded():
    case = ScannedCase()
    case.scale(0.05)
    case.outline(circle(600, 360, 330))
    case.scan(patches=[PATCH])
    for x, y in np.random.default_rng(0).uniform((300, 200), (800, 500), (30, 2)):
        case.add_mark("biopsy", Anchor(x, y, 1), 0)
    return case.snapshot()


@pytest.mark.parametrize("eyes", [1, 2])
def test_memory_that_is_used_again_gives_the_same_picture_as_fresh(crowded, eyes):
    rng = np.random.default_rng(1)
    easel = Easel((SIZE[0] * eyes, SIZE[1]), eyes)
    overlays = [Overlay(Style(map_type)) for map_type in (MapType.FINDING, MapType.OUTLINES, MapType.SCORE)]
    addresses = set()
    for index in range(24):
        view = None if index == 12 else view_moved_by(*rng.uniform(-400, 400, 2))
        figure = overlays[rng.integers(3)].case_figure(crowded, view)
        figure = figure._replace(
            outlines=Outlines(figure.outlines.strokes),  # labels do depend on the frames before
            status=f"scanning  |  {10 ** (index // 4 % 3)} points",
            warnings=("A WARNING",) if index % 8 < 3 else (),
            simulated=True,
        )
        layer = easel.draw([figure] * eyes)
        assert np.array_equal(layer.pixels, np.hstack([figure.draw(SIZE).pixels] * eyes))
        addresses.add(layer.pixels.ctypes.data)
    assert len(addresses) == 2


@pytest.mark.parametrize("hold", [lambda pixels: pixels, lambda pixels: pixels[1:, ..., 3], memoryview])
def test_a_layer_never_changes_while_any_view_of_it_is_held(hold):
    easel = Easel(SIZE)
    held = hold(easel.draw([Figure(simulated=True)]).pixels)
    before = np.array(held)
    for _ in range(4):
        easel.draw([Figure(emitting=True)])
    assert before.any()
    assert np.array_equal(held, before)


def test_a_layer_cannot_be_made_writable():
    with pytest.raises(ValueError, match="WRITEABLE"):
        Easel(SIZE).draw([Figure()]).pixels.flags.writeable = True


def test_moving_labels_keep_off_each_other_and_off_a_new_warning_and_leave_no_trace(crowded):
    easel = Easel(SIZE)
    overlay = Overlay()
    for index in range(30):
        figure = overlay.case_figure(crowded, view_moved_by(4 * index, -6 * index))
        layer = easel.draw([figure._replace(warnings=("A LONG WARNING " * 3,) if index > 20 else ())])
        assert len(layer.labels) == len(figure.outlines.labels) > 30
        boxes = np.array([*layer.labels, *(each.box for each in layer.captions)])
        for label, other in itertools.product(layer.labels, boxes):
            assert label == tuple(other) or (label[:2] >= other[2:]).any() or (other[:2] >= label[2:]).any()
    del layer
    assert not any(easel.draw([Figure()]).pixels.any() for _ in range(2))


def test_a_label_moves_with_its_shape():
    case = ScannedCase()
    case.scan(patches=[PATCH])
    easel = Easel(SIZE)
    figures = [Overlay().case_figure(case.snapshot(), view_moved_by(x, 0)) for x in (0, 20, 60)]
    lefts = [easel.draw([figure]).labels[0][0] for figure in figures]
    assert np.diff(lefts) == pytest.approx((10, 20), abs=1)


@pytest.mark.parametrize("map_type", [MapType.FINDING, MapType.SMOOTH_LIFETIME, MapType.CALLS])
def test_a_map_drawn_as_its_points_came_is_the_map_drawn_at_once(map_type):
    gradual = Overlay(Style(map_type, outlines=False))
    at_once = Overlay(gradual.style)
    view = TissueView.still(SIZE)
    for index in range(400):
        xy = (300 + index, 300 + 80 * np.sin(index / 9))
        for overlay in (gradual, at_once):
            overlay.add(xy, np.sin(index / 40), (3 + index / 200,))
        if index % 7 == 0:
            gradual.figure(view)
    pictures = [each.case_figure(each.snapshot(), view).draw(SIZE).pixels for each in (gradual, at_once)]
    shown = [picture * (picture[..., 3:] / 255) for picture in pictures]
    assert shown[0][120:180].any()
    assert np.abs(shown[0] - shown[1]).max() <= 2


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (17, 9), (9, 401), (2001, 11), (333, 1087)])
def test_every_map_is_drawn_at_any_size_and_only_where_it_says(crowded, size):
    for map_type in MapType:
        figure = Overlay(Style(map_type, margin_mm=5)).case_figure(crowded, view_moved_by(-350, 250))
        figure = figure._replace(status="ready  |  12 points", warnings=("A WARNING",), emitting=True)
        for eyes in (1, 2):
            layer = Easel(size, eyes).draw([figure] * eyes)
            pixels = layer.pixels.copy()
            assert pixels.shape == (size[1], size[0], 4)
            for box in layer.painted_boxes():
                pixels[box] = 0
            assert not pixels.any()


def test_a_label_takes_the_colours_of_a_new_style_at_once():
    case = ScannedCase()
    case.scan(patches=[PATCH])
    easel = Easel(SIZE)
    for map_type in (MapType.FINDING, MapType.CALLS, MapType.FINDING):
        figure = Overlay(Style(map_type)).case_figure(case.snapshot(), view_moved_by(0, 0))
        assert np.array_equal(easel.draw([figure]).pixels, figure.draw(SIZE).pixels)


@pytest.mark.parametrize("seed", range(4))
def test_in_a_crowd_of_marks_an_earlier_regions_label_keeps_off_the_region(seed):
    size = (1920, 1080)
    region = (0.35, 0.33, 0.5, 0.5)
    rim = np.reshape(region, (2, 2))
    labels = [Label("region 1", pens.REGION, region, rim, spared=True)]
    for number, (x, y) in enumerate(np.random.default_rng(seed).uniform(0.2, 0.65, (64, 2))):
        ring = (x, y, x + 0.014, y + 0.025)
        if not overlaps_any(ring, [region]):
            labels.append(Label(str(number), pens.MARK, ring, None, spared=True))
    labels.append(Label("region 1 of scan 1: still suspicious", pens.EARLIER, region, rim, spared=False))
    layer = Figure(outlines=Outlines(labels=tuple(labels))).draw(size)
    assert len(layer.labels) == len(labels)
    assert not overlaps_any(layer.labels[-1], [in_pixels(region, size)])
