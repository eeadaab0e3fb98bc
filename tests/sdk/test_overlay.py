from dataclasses import replace

import numpy as np
import pytest

from flimcart import MapType, Overlay, Palette, Style
from flimcart.drawing.overlay import CALL_COLOURS
from flimcart.mapping import tissue_map
from flimcart.tracking.tissue_view import TissueView

SIZE = (400, 720)
STILL = TissueView.still(SIZE)
PLAIN = Style(outlines=False)


def video(size=SIZE):
    return np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)


def drawn(overlay, view=STILL, size=SIZE):
    frame = video(size)
    overlay.draw(frame, view)
    return frame


def scattered(style, count=300):
    rng, overlay = np.random.default_rng(1), Overlay(style)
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


@pytest.mark.parametrize("palette", Palette)
def test_calls_match_a_plain_per_pixel_version(palette):
    overlay, points = scattered(replace(PLAIN, palette=palette))
    colours = np.array(CALL_COLOURS[palette])
    expected = per_pixel(
        points, lambda disks: colours[[int(score > 0) for _, score, _ in disks]].mean(axis=0)
    )
    assert np.abs(drawn(overlay) - expected).max() <= 1.1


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
    colours, frame = overlay.style.colours(), drawn(overlay)
    expected = per_pixel(points, lambda disks: colours[round(254 * sum(map(share, disks)) / len(disks))])
    assert np.abs(frame - expected)[:200, :200].max() <= 5
    assert np.array_equal(frame[[240, 479], 380], colours[[-1, 0]])


def test_the_point_view_shows_each_call_unaveraged():
    overlay = Overlay(Style(MapType.POINTS))
    overlay.add((50, 50), -1)
    overlay.add((56, 50), 1)
    frame = drawn(overlay)
    assert [tuple(frame[50, x]) for x in (50, 56)] == list(CALL_COLOURS[Palette.STANDARD])
    assert (frame != video()).any(axis=2).sum() <= 2 * 21


def test_doubt_is_never_drawn():
    overlay = Overlay()
    overlay.add((50, 50), None, (4, 4, 4))
    overlay.add((80, 50), np.nan, (np.nan, 4, 4))
    overlay.add((np.nan, np.nan), -1, (4, 4, 4))
    assert np.array_equal(drawn(overlay), video())
    overlay.style = Style(MapType.LIFETIME)
    changed = (drawn(overlay) != video()).any(axis=2)
    assert (changed[50, 50], changed[50, 80]) == (True, False)


def test_nothing_is_drawn_with_no_view_or_after_clearing():
    overlay, _ = scattered(Style())
    assert np.array_equal(drawn(overlay, None), video())
    assert not np.array_equal(drawn(overlay), video())
    overlay.clear()
    assert np.array_equal(drawn(overlay), video())


@pytest.mark.parametrize("height", [241, 720, 1080, 1441])
def test_the_map_follows_the_view_at_any_frame_size(height):
    overlay, size = Overlay(), (height * 5 // 9, height)
    overlay.add((250, 500), 1)
    moved = TissueView(STILL.nodes + np.array([30, -100]), SIZE)
    changed = np.argwhere((drawn(overlay, moved, size) != video(size)).any(axis=2))
    assert (changed.mean(axis=0)[::-1] + 0.5) * SIZE / size - 0.5 == pytest.approx((220, 600), abs=1)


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
