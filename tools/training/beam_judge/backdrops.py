"""Random surgical-looking pictures with no beam, crowded with all that might pass for one.

Lengths are pixels at 720p, and colours are BGR. The ranges were chosen by eye, to be wider than real footage.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_tools.simulation.video.look_alikes import draw_glove, draw_nodule, draw_pin

Picture = NDArray[np.floating]

SIDE = 768
TISSUES = np.array(
    [
        (45, 35, 95),  # liver
        (30, 25, 55),  # deep in a cavity
        (50, 50, 160),  # muscle
        (25, 20, 130),  # blood
        (125, 120, 205),  # mucosa
        (150, 135, 200),
        (60, 120, 215),  # fat
        (30, 75, 150),
        (140, 185, 225),
        (185, 185, 225),  # fascia
        (130, 95, 135),  # a vein under a membrane
        (105, 90, 120),
    ],
    np.float32,
)
WHITE = np.full(3, 255, np.float32)
GRAPHICS = ("suture", "label", "badge", "button", "text")


def noise(rng: np.random.Generator, scale_px: float, side: int = SIDE, stretch: float = 1.0) -> Picture:
    """A square of smooth noise, with features of about this size that are stretched along x."""
    cells = rng.standard_normal((int(side / scale_px) + 3, int(side / scale_px / stretch) + 3), np.float32)
    return np.asarray(cv2.resize(cells, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def paint_backdrop(rng: np.random.Generator) -> NDArray[np.uint8]:
    """An endoscope's view: tissue, instruments, glare, sutures and menus."""
    picture = _tissue(rng)
    for _ in range(rng.integers(4)):
        _instrument(picture, rng)
    _glare(picture, rng)
    picture *= rng.uniform(0.7, 1.2) * rng.uniform((0.9, 0.92, 0.8), (1.25, 1.15, 1.05)).astype(np.float32)
    frame = np.asarray(cv2.GaussianBlur(cv2.convertScaleAbs(picture), (0, 0), rng.uniform(0.5, 2)), np.uint8)
    frame = sharpen(frame, rng)
    if rng.random() < 0.3:  # an endoscope's round picture, whose rim is often blue
        centre = rng.integers(200, SIDE - 200, 2).tolist()
        radius = int(rng.integers(350, 600))
        cv2.circle(frame, centre, radius + 400, [int(rng.integers(16))] * 3, 800, cv2.LINE_AA)
        cv2.circle(frame, centre, radius, (_blue(rng) * rng.random()).tolist(), 2, cv2.LINE_AA)
    for _ in range(rng.choice((0, 3, 12))):
        _graphic(frame, rng)
    return frame


def paint_glints(rng: np.random.Generator) -> NDArray[np.uint8]:
    """Glare on smooth, dark tissue, where its fringe is most like a small beam."""
    colour = TISSUES[rng.choice((0, 0, 1, 2, 3, 7, 11))] * rng.uniform(0.85, 1.4) * rng.uniform(0.9, 1.1, 3)
    shade = np.exp(0.15 * noise(rng, 120) + rng.uniform(0, 0.05) * noise(rng, 5))
    picture = (shade[..., None] * colour).astype(np.float32)
    _glare(picture, rng, spots=60, fringed=1)
    frame = cv2.GaussianBlur(cv2.convertScaleAbs(picture), (0, 0), rng.uniform(0.5, 1.2))
    return sharpen(np.asarray(frame, np.uint8), rng)


def paint_specimen(rng: np.random.Generator) -> NDArray[np.uint8]:
    """Wet tissue on a bench: pinned to a tray, with a gloved hand near, and lilac lumps on it."""
    bloodied = rng.uniform(0.4, 1)
    picture = _tissue(rng) * (np.array([bloodied, bloodied, 1]) * 10 ** rng.uniform(-0.65, 0)).astype("f4")
    wet = noise(rng, rng.uniform(4, 8)) + 0.6 * noise(rng, 40) - rng.uniform(2, 3.2)
    picture += np.clip(wet * 700, 0, 300)[..., None]
    if rng.random() < 0.5:
        tray = np.clip((noise(rng, 350) + 0.04 * noise(rng, 14) - 0.5) * 40, 0, 1)
        _mix(picture, (rng.uniform(0.9, 1.1, 3) * rng.uniform(80, 230)).astype(np.float32), tray)
    frame = np.asarray(cv2.convertScaleAbs(picture), np.uint8)
    for x, y in rng.uniform(0, SIDE, (rng.integers(5), 2)):
        blue = rng.uniform(170, 232)
        lilac = blue, blue * rng.uniform(0.62, 0.8), blue * rng.uniform(0.85, 1.02)
        # Where a lump is no redder than its tissue, it is just what a faint beam would give.
        if lilac[2] > cv2.getRectSubPix(frame, (40, 40), (x, y))[..., 2].mean() + 25:
            draw_nodule(frame, (x, y), rng.uniform(10, 45), lilac)
    for x, y in rng.uniform(0, SIDE, (rng.integers(1, 6), 2)):
        colour = _blue(rng) * rng.uniform(0.35, 1) if rng.random() < 0.7 else rng.uniform(30, 220, 3)
        draw_pin(frame, (x, y), rng.uniform(14, 65), tuple(colour))
    if rng.random() < 0.4:
        x, y = rng.uniform(0, SIDE, 2)
        outwards = np.arctan2(y - SIDE / 2, x - SIDE / 2)
        draw_glove(frame, (x, y), rng.uniform(60, 200), outwards, tuple(_blue(rng) * rng.uniform(0.25, 1)))
    return sharpen(np.asarray(cv2.GaussianBlur(frame, (0, 0), rng.uniform(0.5, 1.3)), np.uint8), rng)


def sharpen(frame: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    """Most surgical cameras enhance edges, which rings a highlight with a dark, saturated line."""
    grey = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
    detail = cv2.subtract(grey, cv2.GaussianBlur(grey, (0, 0), rng.uniform(1, 3.5)), dtype=cv2.CV_16S)
    amount = max(rng.uniform(-0.7, 1.5), 0)
    return np.asarray(
        cv2.addWeighted(frame, 1, cv2.merge([detail] * 3), amount, 0, dtype=cv2.CV_8U), np.uint8
    )


def _tissue(rng: np.random.Generator) -> Picture:
    """Patches of up to five tissues, with vessels and shading."""
    kinds = rng.choice(rng.integers(len(TISSUES), size=rng.integers(1, 6)), 5)
    colours = TISSUES[kinds] * rng.uniform(0.9, 1.1, (5, 3)).astype(np.float32)
    picture = np.tile(colours[0], (SIDE, SIDE, 1))
    rough = noise(rng, 7) + noise(rng, 18, stretch=rng.uniform(1, 5))
    for colour, scale_px in zip(colours[1:], (300, 200, 110, 45), strict=True):
        field = noise(rng, scale_px, stretch=rng.uniform(1, 3)) + rng.uniform(0.03, 0.2) * rough
        share = np.clip((field - 60 / scale_px) * 10 ** rng.uniform(-0.2, 1), 0, 1)
        _mix(picture, colour, share * min(scale_px / 110, 1))
    vessels = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(40)):
        cv2.polylines(vessels, [_wander(rng, 30)], False, int(rng.integers(200)), int(rng.integers(1, 5)))
    _mix(picture, TISSUES[rng.choice((2, 3, 10))], cv2.blur(vessels, (3, 3)) / np.float32(255))
    shade = 0.18 * noise(rng, 250) + 0.06 * noise(rng, 50) + 10 ** rng.uniform(-2.2, -1.1) * rough
    return np.asarray(picture * np.exp(shade)[..., None], np.float32)


def _instrument(picture: Picture, rng: np.random.Generator) -> None:
    """A shaded shaft of steel or of blue or black plastic, with a rounded or tapered tip."""
    y, x = np.indices((SIDE, SIDE), np.float32) - rng.uniform(100, SIDE - 100, (2, 1, 1)).astype(np.float32)
    angle = rng.uniform(0, 2 * np.pi)
    half_width = rng.uniform(6, 70)
    cos = np.float32(np.cos(angle))
    sin = np.float32(np.sin(angle))
    along = x * cos + y * sin
    across = y * cos - x * sin
    taper = np.clip(along / (half_width * rng.uniform(0.3, 4)), 0, 1) ** rng.uniform(0.4, 1)
    place = across / (half_width * taper + 0.01)
    steel = np.array([rng.uniform(1, 1.5), rng.uniform(1, 1.15), 1]) * rng.uniform(25, 170)
    colour = _blue(rng) * rng.uniform(0.6, 1) if rng.random() < 0.35 else steel
    shade = 0.45 + 0.6 * np.sqrt(np.clip(1 - place**2, 0, 1)) + rng.uniform(0, 0.1) * noise(rng, 12)
    shade *= 1 - 0.5 * (np.sin(along / rng.uniform(6, 40)) > rng.uniform(0.7, 1.3))
    streak = np.exp(-(((place - rng.uniform(-0.5, 0.5)) / rng.uniform(0.05, 0.3)) ** 2))
    streak *= np.clip(noise(rng, 40) + 0.5, 0, 2) * rng.uniform(0, 150)
    inside = np.abs(place) < 1
    picture[inside] = shade[inside, None] * colour + streak[inside, None]


def _glare(picture: Picture, rng: np.random.Generator, spots: int = 30, fringed: float = 0.6) -> None:
    """Highlights of wet tissue: ragged or round, in a faint bluish sheen, with the lens's violet fringe."""
    wet = noise(rng, rng.uniform(35, 120), stretch=rng.uniform(1, 2)) - rng.uniform(0.9, 2.6)
    ripples = noise(rng, rng.uniform(4, 14), stretch=rng.uniform(1, 2.5))
    light = np.clip((wet + rng.uniform(0.1, 0.6) * ripples - 0.3) * rng.uniform(1, 6), 0, 2)
    for spot in rng.uniform(0, SIDE, (rng.integers(spots), 2)):
        size_px = 10 ** rng.uniform(0.4, 1.15)
        for part in range(rng.choice((1, 1, 2, 4, 7))):
            centre = spot + rng.normal(0, size_px * min(part, 1.2), 2)
            size = size_px * rng.uniform((1.2, 1.8), (2, 2.6)) / (1 + part * rng.random())
            cv2.ellipse(light, (centre.tolist(), size.tolist(), rng.uniform(0, 180)), rng.uniform(0.6, 2), -1)
    cv2.GaussianBlur(light, (0, 0), rng.uniform(0.6, 2.5), light)
    tint = np.array([1, rng.uniform(0.6, 1), rng.uniform(0.2, 1)], np.float32)
    sheen = np.clip(wet + 0.8, 0, 1.5) ** 2 * (1 + 0.15 * ripples) * rng.uniform(0, 35)
    sheen += cv2.resize(cv2.GaussianBlur(light[::4, ::4], (0, 0), 4), (SIDE, SIDE)) * rng.uniform(0, 60)
    sheen += (
        np.clip(noise(rng, rng.uniform(40, 110)) - 0.5, 0, 1.5) * (1 + 0.2 * ripples) * rng.uniform(0, 30)
    )
    picture += sheen[..., None] * tint
    if rng.random() < fringed:
        shift = np.array([[1, 0, rng.normal(0, 1)], [0, 1, rng.normal(0, 1)]])
        fringe = cv2.warpAffine(cv2.GaussianBlur(light, (0, 0), rng.uniform(1.5, 6)), shift, (SIDE, SIDE))
        violet = np.array([1, rng.uniform(-0.2, 0.3), rng.uniform(0, 0.5)], np.float32)
        picture += np.minimum(2 * fringe, 1)[..., None] * violet * rng.uniform(30, 140)
    _mix(picture, WHITE * tint**0.12 * rng.uniform(0.95, 1.3), np.minimum(light, 1))


def _graphic(frame: NDArray[np.uint8], rng: np.random.Generator) -> None:
    """A suture or its knot, or a piece of an on-screen menu."""
    drawn = frame.copy()
    blue = _blue(rng).tolist()
    kind = GRAPHICS[rng.integers(len(GRAPHICS))]
    x, y = rng.integers(SIDE, size=2).tolist()
    size = int(rng.integers(6, 36))
    ink = (255, 255, 255) if rng.random() < 0.8 else (20, 20, 20)
    if kind == "suture":
        thread = _wander(rng, 60, bend=rng.choice((0.15, 0.4, 1.2)))
        cv2.polylines(drawn, [thread], False, blue, int(rng.integers(2, 9)), cv2.LINE_AA)
    elif kind == "label":
        cv2.rectangle(
            drawn, (x - size, y - size), (x + size * int(rng.choice((1, 2, 6))), y + size), blue, -1
        )
    elif kind in ("badge", "button"):
        if rng.random() < 0.3:
            cv2.circle(drawn, (x, y), size + int(rng.integers(2, 8)), ink, cv2.FILLED, cv2.LINE_AA)
        cv2.circle(drawn, (x, y), size, blue, int(rng.choice((-1, -1, -1, 3, 6))), cv2.LINE_AA)
    if kind == "button":
        cv2.circle(drawn, (x, y), int(size * rng.uniform(0, 0.8)), ink, cv2.FILLED, cv2.LINE_AA)
    elif kind != "suture" and rng.random() < 0.7:
        text = "".join(rng.choice(list("0123468ACLMORX+"), 1 if kind == "badge" else 5))
        origin = (x - size // 2, y + size // 2)
        weight = int(rng.integers(1, 4))
        font = cv2.FONT_HERSHEY_SIMPLEX
        colour = blue if kind == "text" else ink
        cv2.putText(drawn, text, origin, font, size / 22, colour, weight, cv2.LINE_AA)
    opacity = min(rng.uniform(0.5, 1.8), 1)
    cv2.addWeighted(drawn, opacity, frame, 1 - opacity, 0, frame)


def _blue(rng: np.random.Generator) -> NDArray[np.float64]:
    """A strong blue, of any hue from cyan to violet."""
    green = rng.uniform(0, 0.8)
    return np.multiply(
        [1, green, rng.uniform(0, green + 0.15)], min(rng.uniform(150, 290), 255), dtype=np.float64
    )


def _wander(rng: np.random.Generator, steps: int, bend: float = 0.3) -> NDArray[np.int32]:
    """The corners of a random walk."""
    headings = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, bend, steps))
    path = rng.uniform(0, SIDE, 2) + np.cumsum(7 * np.c_[np.cos(headings), np.sin(headings)], axis=0)
    return np.asarray(path, np.int32)


def _mix(picture: Picture, colour: Picture, share: NDArray[np.floating]) -> None:
    """Moves each pixel this share of the way to a colour, in place."""
    towards = cv2.transform(picture, np.column_stack([-np.eye(3), colour]))
    cv2.accumulateProduct(towards, cv2.merge([share.astype(np.float32)] * 3), picture)
