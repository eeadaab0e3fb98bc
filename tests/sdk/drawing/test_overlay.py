import itertools
from dataclasses import replace

import numpy as np
import pytest

from flimcart import MapType, Overlay, Palette, Style
from flimcart.case import tissue_map
from flimcart.drawing.style import CALL_COLOURS
from flimcart.tracking.tissue_view import TissueView
from support.host.visions import VISIONS, as_seen

SIZE = (400, 720)
STILL = TissueView.still(SIZE)
PLAIN = Style(palette=Palette.PAPER, outlines=False)


def video(size=SIZE):
    return np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)


def drawn(overlay, view=STILL, size=SIZE):
    frame = video(size)
    overlay.draw(frame, view)
    return frame


def scattered(style, count=300):
    rng = np.random.default_rng(1)
    overlay = Overlay(style)
    points = list(
        zip(
            rng.uniform(-5, 140, (count, 2)),
            rng.normal(0, 0.3, count).clip(-1, 1),
            rng.uniform(2, 6, (count, 3)),
            strict=True,
        )
    )
    for point in points:
        overlay.add(*point)
    return overlay, points


def per_pixel(points, colour_of, radius=7):
    """The paper's overlay, written plainly: average the disks over each pixel, and blend by half."""
    y, x = np.indices(SIZE[::-1])[:, :160, :160]
    covering = np.array([np.hypot(x - xy[0], y - xy[1]) <= radius for xy, _, _ in points])
    frame = video().astype(float)
    for row, column in np.argwhere(covering.any(axis=0)):
        colour = colour_of([points[index] for index in np.flatnonzero(covering[:, row, column])])
        frame[row, column] = (frame[row, column] + colour) / 2
    return frame


def test_the_papers_palette_matches_a_plain_per_pixel_version():
    overlay, points = scattered(PLAIN)
    colours = np.array(CALL_COLOURS[Palette.PAPER])
    expected = per_pixel(
        points, lambda disks: colours[[int(score > 0) for _, score, _ in disks]].mean(axis=0)
    )
    assert np.abs(drawn(overlay) - expected).max() <= 1.6


@pytest.mark.parametrize(
    ("map_type", "share"),
    [
        (MapType.SCORE, lambda point: (point[1] + 1) / 2),
        (MapType.LIFETIME, lambda point: (point[2][1] - 2) / 4),
    ],
)
def test_score_and_lifetime_maps_show_the_mean_and_a_colour_bar(map_type, share):
    overlay, points = scattered(PLAIN, count=100)
    drawn(overlay)
    overlay.style = replace(PLAIN, map_type=map_type, channel=2)
    colours = overlay.style.colours()
    frame = drawn(overlay)
    expected = per_pixel(points, lambda disks: colours[round(254 * sum(map(share, disks)) / len(disks))])
    assert np.abs(frame - expected)[:200, :200].max() <= 5
    assert np.array_equal(frame[[180, 419], 380], colours[[-1, 0]])


def test_the_point_view_shows_each_call_unaveraged():
    overlay = Overlay(Style(MapType.POINTS, Palette.PAPER))
    overlay.add((50, 50), -1)
    overlay.add((56, 50), 1)
    frame = drawn(overlay)
    assert [tuple(frame[50, x]) for x in (50, 56)] == list(CALL_COLOURS[Palette.PAPER])
    assert (frame != video()).any(axis=2).sum() <= 2 * 21


def test_doubt_is_never_drawn_as_a_call():
    overlay = Overlay(PLAIN)
    overlay.add((50, 50), None, (4, 4, 4))
    overlay.add((80, 50), np.nan, (np.nan, 4, 4))
    overlay.add((np.nan, np.nan), -1, (4, 4, 4))
    assert np.array_equal(drawn(overlay), video())
    overlay.style = Style(MapType.LIFETIME, Palette.PAPER)
    changed = (drawn(overlay) != video()).any(axis=2)
    assert (changed[50, 50], changed[50, 80]) == (True, False)


def four_kinds():
    """Bands of cancer, healthy and no call, 60 px high, with a hole in the healthy one."""
    overlay = Overlay(Style(MapType.CALLS, outlines=False))
    for x, y in itertools.product(range(60, 300, 5), range(60, 240, 6)):
        if not (160 < x < 230 and 125 < y < 175):
            overlay.add((x, y), (1, -1, None)[y // 60 - 1])
    return overlay


@pytest.mark.parametrize("vision", VISIONS.values(), ids=VISIONS)
@pytest.mark.parametrize(
    "tissue", [(50, 45, 170), (150, 150, 230), (90, 170, 235)], ids=["muscle", "mucosa", "fat"]
)
def test_cancer_healthy_no_call_and_not_scanned_differ_for_every_viewer(vision, tissue):
    frame = np.full((*SIZE[::-1], 3), tissue, np.uint8)
    four_kinds().draw(frame, STILL)
    lab = as_seen(frame, vision)
    cancer, healthy, no_call, gap, bare = (
        lab[y - 8 : y + 8, x - 8 : x + 8].reshape(-1, 3)
        for x, y in ((100, 85), (100, 150), (100, 210), (195, 150), (100, 350))
    )
    for first, second in itertools.combinations((cancer, healthy, gap, bare), 2):
        assert np.linalg.norm(first.mean(axis=0) - second.mean(axis=0)) > 18
    assert np.ptp(no_call[:, 0]) > 25 > np.ptp(healthy[:, 0])  # stripes


def test_the_scanned_area_has_a_border_and_its_coverage_counts_gaps_and_no_calls():
    overlay = four_kinds()
    frame = np.zeros((*SIZE[::-1], 3), np.uint8)
    overlay.draw(frame, STILL)
    assert frame[150, 45:56].min(axis=1).max() > 200
    assert not frame[150, :45].any()
    coverage = overlay.coverage()
    whole = 245 * 184  # each point stands for the tissue within 5 px
    assert coverage.area_px == pytest.approx(whole, rel=0.04)
    assert coverage.gaps == pytest.approx(58 * 46 / whole, abs=0.015)
    assert coverage.no_call == pytest.approx(60 / 184, abs=0.02)
    assert coverage.called + coverage.no_call + coverage.gaps == pytest.approx(1)


def test_one_cancer_call_among_healthy_ones_shows():
    overlay = four_kinds()
    overlay.add((100, 150), 1)
    overlay.add((101, 150), -1)
    frame = np.zeros((*SIZE[::-1], 3), np.uint8)
    overlay.draw(frame, STILL)
    assert frame[150, 100, 2] > 200


def test_a_region_keeps_its_number_when_a_larger_one_appears_and_when_they_join():
    overlay = Overlay()

    def numbers(left, right):
        for x, y in itertools.product(range(left, right, 5), range(100, 180, 6)):
            overlay.add((x, y), 2, (3, 3, 3))
        return [region.number for region in overlay.regions()]

    assert [numbers(0, 80), numbers(250, 450), numbers(700, 800)] == [[1], [2, 1], [2, 3, 1]]
    assert numbers(80, 250) == [1, 3]


def test_nothing_is_drawn_with_no_view_or_after_clearing():
    overlay, _ = scattered(Style())
    assert np.array_equal(drawn(overlay, None), video())
    assert not np.array_equal(drawn(overlay), video())
    overlay.clear()
    assert np.array_equal(drawn(overlay), video())


@pytest.mark.parametrize("height", [241, 720, 1080, 1441])
def test_the_map_follows_the_view_at_any_frame_size(height):
    overlay = Overlay(PLAIN)
    size = (height * 5 // 9, height)
    overlay.add((250, 500), 1)
    moved = TissueView(STILL.nodes + np.array([30, -100]), SIZE)
    changed = np.argwhere((drawn(overlay, moved, size) != video(size)).any(axis=2))
    assert (changed.mean(axis=0)[::-1] + 0.5) * SIZE / size - 0.5 == pytest.approx(
        (220, 600), abs=max(1, 360 / height)
    )


def test_a_map_that_is_full_counts_what_it_refuses(monkeypatch):
    monkeypatch.setattr(tissue_map, "MAX_TILES", 2)
    overlay = Overlay()
    for x in (60, 200, 330, 70):
        overlay.add((x, 60), 1)
    assert (overlay.map.points, overlay.map.points_refused) == (3, 1)


@pytest.mark.parametrize("wrong", [{"opacity": 2}, {"channel": 0}, {"lifetime_range_ns": (5, 5)}])
def test_a_wrong_style_is_refused(wrong):
    with pytest.raises(ValueError, match="opacity"):
        Style(**wrong)
