"""The default picture: the finding, on tissue that can still be seen."""

import itertools

import cv2
import numpy as np
import pytest

from flimcart import MapType, Overlay, Style
from flimcart.drawing import legend, lettering
from flimcart.drawing.captions import AMBER, BLACK, WHITE, label
from flimcart.drawing.outlines import pens
from flimcart.tracking.anchors import Anchor
from flimcart.tracking.tissue_view import TissueView
from support.host.scanned_cases import PATCH, ScannedCase, StillView, circle
from support.host.visions import VISIONS, as_seen

SIZE = (1280, 720)


def layer_of(case, view=None, **style):
    return Overlay(Style(**style)).case_figure(case.snapshot(), view or StillView.still(SIZE)).draw(SIZE)


def where(layer, colour):
    """The opaque pixels of this BGR colour."""
    return np.argwhere((layer.pixels == (*colour[::-1], 255)).all(axis=2))[:, ::-1]


def texts(layer):
    """The boxes of its labels and captions."""
    return [*layer.labels, *(caption.box for caption in layer.captions)]


def lines(layer, pen):
    """Those that are not in a label."""
    places = where(layer, pen.colour)
    for left, top, right, bottom in texts(layer):
        places = places[~((places >= (left, top)) & (places <= (right, bottom))).all(axis=1)]
    return places


@pytest.fixture(scope="module")
def found():
    case = ScannedCase()
    case.scale(0.05)
    case.scan(patches=[PATCH])
    return case


def test_a_clear_cavity_is_a_light_even_tint_with_none_of_cancers_colour_and_no_amber():
    case = ScannedCase()
    case.scan()
    assert (case.current.tissue.rows["score"] > 0).mean() > 0.03  # single calls, which must not show
    layer = layer_of(case)
    alpha = layer.pixels[215:505, 315:785, 3] / 255
    assert 0.15 < alpha.min() == alpha.max() <= 0.25
    assert not layer.pixels[100:180, :1000, 3].any()
    red, green, blue = layer.pixels[layer.pixels[..., 3] > 0, :3].astype(int).T
    assert not (np.minimum(red, green) > blue + 30).any()
    assert not len(where(layer, AMBER))


def test_a_region_is_a_closed_outline_round_tissue_that_can_be_seen(found):
    layer = layer_of(found)
    away = lines(layer, pens.REGION) - PATCH[:2]
    assert np.hypot(*away.T) == pytest.approx(PATCH[2], abs=12)
    assert len(np.unique(np.degrees(np.arctan2(*away.T)) // 10)) >= 36
    assert 0 < layer.pixels[340:380, 430:470, 3].max() < 0.15 * 255
    bare = layer_of(found, map_type=MapType.OUTLINES)
    assert len(lines(bare, pens.REGION)) > 0.9 * len(away)
    assert not bare.pixels[220:500, 560:780].any()


def test_a_region_that_runs_off_the_scan_is_open_on_that_side():
    case = ScannedCase()
    case.scan(patches=[(300, 360, 90)])
    places = lines(layer_of(case), pens.REGION)
    middle = places[abs(places[:, 1] - 360) < 40]
    rows_drawn = [len(np.unique(middle[side, 1])) for side in (middle[:, 0] < 330, middle[:, 0] > 330)]
    assert 0 < rows_drawn[0] < 40 < 75 < rows_drawn[1]


@pytest.mark.parametrize("vision", VISIONS.values(), ids=VISIONS)
@pytest.mark.parametrize("tissue", [(50, 45, 170), (150, 150, 230), (90, 170, 235)])
def test_every_viewer_sees_the_tint_and_the_outline(found, vision, tissue):
    frame = np.full((720, 1280, 3), tissue, np.uint8)
    layer_of(found).blend_into(frame)
    row = as_seen(frame[360:361], vision)[0]
    assert np.linalg.norm(row[700] - row[100]) > 7
    assert np.ptp(row[380:420, 0]) > 60  # light on a dark casing


@pytest.mark.parametrize("vision", VISIONS.values(), ids=VISIONS)
def test_every_viewer_tells_the_legends_assessed_from_its_not_assessed(vision):
    assessed, missed = (
        as_seen(legend._swatch(Style(), kind, 26, 720)[3:-3, 3:-3, 2::-1], vision)
        for kind in ("assessed", "missed")
    )
    assert np.median(np.linalg.norm(assessed - missed, axis=2)) > 25


def test_the_margin_ring_and_the_scale_bar_are_as_long_as_they_say(found):
    view = StillView(TissueView.still(SIZE).nodes / 1.5 + (30, 120), SIZE)
    layer = layer_of(found, view, margin_mm=5, map_type=MapType.OUTLINES)
    centre = view.pixels_of(PATCH[:2])
    faint = np.argwhere(layer.pixels[60:640, :1100, :3].min(axis=2) > 150)[:, ::-1] + (0, 60)
    radii = [np.median(np.hypot(*(each - centre).T)) for each in (lines(layer, pens.REGION), faint)]
    assert radii[1] - radii[0] == pytest.approx(5 / 0.05 * 1.5, rel=0.04)
    assert (layer.pixels[666, :400] == 255).all(axis=1).sum() == 5 / 0.05 * 1.5


def test_an_earlier_region_shows_until_it_is_settled():
    case = ScannedCase()
    case.scan(patches=[PATCH])
    case.scan((600, 250, 800, 450))
    assert np.hypot(*(lines(layer_of(case), pens.EARLIER) - PATCH[:2]).T) == pytest.approx(PATCH[2], abs=12)
    case.scan()
    assert layer_of(case).pixels[280:440, 370:530, 3].max() == 0
    assert layer_of(case, earlier=True).pixels[280:440, 370:530, 3].max() > 200


def test_blood_and_the_largest_part_that_was_not_scanned_are_pointed_out():
    case = ScannedCase()
    case.outline(circle(600, 360, 330))
    case.scan(blood=[(600, 360, 45)])
    figure = Overlay().case_figure(case.snapshot(), StillView.still(SIZE))
    named = {each.text: np.reshape(each.shape, (2, 2)).mean(axis=0) * SIZE for each in figure.outlines.labels}
    assert named.pop("blood: rinse, and scan again") == pytest.approx((600, 360), abs=10)
    assert case.finding().largest_unassessed.contains(named.pop("not scanned")).all()
    assert not named


@pytest.mark.parametrize(
    ("map_type", "outside", "inside"),
    [(MapType.SMOOTH_LIFETIME, (4.3 - 2) / 4, (3 - 2) / 4), (MapType.SMOOTH_SHARE, 0.3 / 0.5, 0.15 / 0.5)],
)
def test_a_smooth_map_has_each_tissues_value_and_no_steps(found, map_type, outside, inside):
    pixels = layer_of(found, map_type=map_type, outlines=False).pixels.astype(int)
    colours = Style(map_type).colours()[:, ::-1]
    for x, share in ((700, outside), (450, inside)):
        assert pixels[360, x, :3] == pytest.approx(colours[round(254 * share)], abs=3)
    assert abs(np.diff(pixels[360, 320:780], axis=0)).max() <= 5


def test_labels_stay_in_the_frame_and_off_each_other():
    case = ScannedCase()
    case.scan(patches=[PATCH])
    corners = [(3, 3), (1276, 3), (3, 716), (1276, 716)]
    for index, (x, y) in enumerate([*corners, *[(450, 330)] * 20]):
        case.add_mark(f"frozen section {index}", Anchor(x, y, 1), 0)
    boxes = texts(layer_of(case))
    assert len(boxes) == 24 + 3  # the region's, the verdict and the legend
    assert all(
        left >= 0 and top >= 0 and right <= 1280 and bottom <= 720 for left, top, right, bottom in boxes
    )
    for one, other in itertools.combinations(np.array(boxes), 2):
        assert (one[:2] >= other[2:]).any() or (other[:2] >= one[2:]).any()


@pytest.mark.parametrize(
    "words", [("左侧", "右侧"), ("лево", "верх"), ("يسار", "يمين"), ("왼쪽 é", "오른 é")]
)
def test_words_in_other_scripts_are_drawn_as_themselves(words):
    if not all(lettering._face_with(letter) for word in words for letter in word.replace(" ", "")):
        pytest.skip("this computer has no font for them")
    first, second = (cv2.resize(label(word, 0.6, BLACK, WHITE, 500), (80, 28)) for word in words)
    assert np.mean(cv2.absdiff(first, second)[..., 0] > 60) > 0.02


def test_with_no_font_a_label_is_still_drawn(monkeypatch):
    monkeypatch.setattr(lettering, "_face_with", lambda _: None)
    assert label("mark 1: \U000f0000", 0.6, BLACK, WHITE, 500)[..., 0].min() < 60


def test_every_region_is_outlined_however_many_there_are():
    patches = [(x, y, 36) for x in range(130, 1200, 170) for y in range(130, 620, 150)]
    case = ScannedCase()
    case.scan((40, 50, 1240, 660), patches)
    regions = case.finding().regions
    assert len(regions) > 20
    drawn = where(layer_of(case), pens.REGION.colour)
    for region in regions:
        assert (np.hypot(*(drawn - region.centre).T) < region.diameter / 2 + 8).sum() > 300


def label_texts(case):
    return [
        each.text for each in Overlay().case_figure(case.snapshot(), StillView.still(SIZE)).outlines.labels
    ]


def test_of_a_region_found_again_and_again_only_the_last_two_are_named_and_an_unscanned_one_stays():
    case = ScannedCase()
    case.scan(patches=[(700, 360, 55)])
    for _ in range(5):
        case.scan((300, 200, 600, 520), [PATCH])
    assert [text for text in label_texts(case) if "of scan" in text] == [
        "region 1 of scan 1: not rescanned",
        "region 1 of scan 5: still suspicious",
        "region 1 of scan 4: still suspicious",
    ]


def test_many_marks_keep_their_numbers_and_their_own_words():
    case = ScannedCase()
    case.add_mark("left margin", Anchor(100, 100, 1), 0)
    assert label_texts(case) == ["mark 1: left margin"]
    for number in range(2, 14):
        case.add_mark(f"mark {number}", Anchor(80 * number, 300, 1), 0)
    assert label_texts(case) == ["1: left margin", *map(str, range(2, 14))]
