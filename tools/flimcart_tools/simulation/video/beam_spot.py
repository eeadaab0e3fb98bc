"""The aiming beam and the probe, as the robot's camera sees them."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.floating]

# Blue light leaks into the green and red pixels. That turns a bright beam cyan, then white.
BEAM_BGR = (1.0, 0.15, 0.06)
_RELIEF_SIDE = 1024
_FAINTEST_LEVELS = 2  # of light that is drawn
_USUAL_LENGTH_PX = 90.0  # of a broken beam
_FRACTION_BITS = 4  # of the places that OpenCV draws at
# Nested strips, each narrower and brighter, shade a tube as a cylinder: their two edges, and their grey.
_TUBE_STRIPS = ((-1, 1, 38), (-0.85, 0.7, 72), (-0.7, 0.3, 118), (-0.5, -0.15, 196))


def draw_beam(
    frame: NDArray[np.uint8],
    xy_px: tuple[float, float],
    radius_px: float = 8.0,
    peak: float = 17_000.0,
    colour_bgr: tuple[float, float, float] = BEAM_BGR,
) -> None:
    """Add the beam's light to a BGR frame, in place.

    The profile is peak / (1 + (r / radius_px)²)², in grey levels. With a radius of 14 px, the default peak
    gives a photographed beam's white core, cyan ring and blue halo. A peak near 150 and a radius near 40 px
    give the dim patch of a probe held further away.
    """
    reach = radius_px * float(np.sqrt(max(np.sqrt(peak / _FAINTEST_LEVELS) - 1, 0)))
    rows, columns = _window(frame, xy_px, reach)
    patch = frame[rows, columns]
    if not patch.size:
        return
    x = (np.arange(columns.start, columns.stop, dtype=np.float32) - float(xy_px[0])) / radius_px
    y = (np.arange(rows.start, rows.stop, dtype=np.float32) - float(xy_px[1])) / radius_px
    light = peak / (1 + x**2 + y[:, None] ** 2) ** 2
    _add_light(patch, light, colour_bgr)


def draw_broken_beam(
    frame: NDArray[np.uint8],
    xy_px: tuple[float, float],
    length_px: float = _USUAL_LENGTH_PX,
    *,
    squash: float = 0.55,
    angle: float = 1.2,
    peak: float = 330.0,
    edge: float = 2.5,
    colour_bgr: tuple[float, float, float] = BEAM_BGR,
    relief_px: tuple[float, float] = (0, 0),
) -> None:
    """Add a beam that falls aslant on wet, lumpy tissue, in place: a ragged patch, with blue glints round it.

    `length_px` is the patch's length at half of its light, and `squash` its width over that. An `edge` of
    1 is soft, and one of 4 is that of a lump which shades its surroundings. The lumps belong to the frame,
    so the patch changes shape as it moves. `relief_px` shifts them.
    """
    reach = 1.6 * length_px
    rows, columns = _window(frame, xy_px, reach)
    patch = frame[rows, columns]
    if not patch.size:
        return
    # Places are x + iy, turned so that the patch lies along x.
    turn = np.exp(-1j * angle)
    pixels = np.arange(columns.start, columns.stop) + 1j * np.arange(rows.start, rows.stop)[:, None]
    offsets = ((pixels - complex(*xy_px)) * turn / (length_px / 2)).astype(np.complex64)
    on_sheet = (pixels * turn * (_USUAL_LENGTH_PX / length_px) ** 0.7 + complex(*relief_px)).astype(
        np.complex64
    )
    relief = cv2.remap(_relief(), on_sheet.real, on_sheet.imag, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
    outline, facing, streaks, glints = cv2.split(relief)
    squared = (offsets.real**2 + (offsets.imag / np.float32(squash)) ** 2) * outline
    direct = np.exp2(-np.minimum(squared**edge, 30))
    stray = np.exp2(-0.9 * np.abs(offsets) ** 2)
    light = peak * ((direct + 0.15 * stray) * facing + direct * streaks + stray * glints)
    _add_light(patch, light, colour_bgr)


@cache
def _relief() -> NDArray[np.float32]:
    """Wet tissue: how it bends a patch's outline, how much light it scatters, and where it mirrors."""
    rng = np.random.default_rng(0)

    def field(scale_px: int, stretch: float = 1) -> NDArray[np.float32]:
        """Smooth noise, with features of about this size that are stretched along x."""
        shape = _RELIEF_SIDE // scale_px, int(_RELIEF_SIDE / scale_px / stretch)
        cells = rng.standard_normal(shape, np.float32)
        size = _RELIEF_SIDE, _RELIEF_SIDE
        return np.asarray(cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC), np.float32)

    outline = np.exp(0.35 * field(30) + 0.12 * field(9))
    creases = np.minimum(np.abs(field(60, 1.5) + 0.15 * field(9)) / 0.2, 1)
    facing = np.exp(0.2 * field(26) + 0.15 * field(7)) * (0.2 + 0.8 * creases)
    streaks = np.clip(field(16, 2.5) + 0.4 * field(6) - 0.55, 0, None) ** 2 * 25
    glints = np.clip(0.75 * field(5) + 0.7 * field(22, 1.5) - 0.9, 0, None) ** 1.5 * 5
    return np.dstack([outline, facing, streaks, glints]).astype(np.float32)


def draw_probe(
    frame: NDArray[np.uint8],
    xy_px: tuple[float, float],
    gap_px: float = 34.0,
    width_px: float = 22.0,
    from_px: tuple[float, float] | None = None,
) -> None:
    """Draw a steel probe that points at `xy_px` and stops `gap_px` short of it, in place.

    It pivots about `from_px`, by default a port above the frame's top right. To let it cover part of
    the beam, draw it after the beam with a small gap.
    """
    height, width = frame.shape[:2]
    port = np.array((0.85 * width, -0.9 * height) if from_px is None else from_px)
    along = (port - xy_px) / np.linalg.norm(port - xy_px)
    across = np.array([-along[1], along[0]])
    tip = np.add(xy_px, gap_px * along)
    collar = tip + 2.5 * width_px * along

    def draw_tube(start: Positions, start_half_px: float, end: Positions, end_half_px: float) -> None:
        for low, high, grey in _TUBE_STRIPS:
            corners = [
                start + low * start_half_px * across,
                start + high * start_half_px * across,
                end + high * end_half_px * across,
                end + low * end_half_px * across,
            ]
            fixed_point = np.rint(np.array(corners) * 2**_FRACTION_BITS).astype(np.int32)
            cv2.fillConvexPoly(frame, fixed_point, (grey + 4, grey, grey), cv2.LINE_AA, _FRACTION_BITS)

    draw_tube(tip, 0.22 * width_px, collar, 0.27 * width_px)
    draw_tube(collar, 0.5 * width_px, port, width_px)


def draw_reflection(frame: NDArray[np.uint8], xy_px: tuple[float, float], *, lit: bool) -> None:
    """An instrument from the bottom left covers the beam at `xy_px`, whose light shows far up its shaft."""
    port = np.array([-0.3 * frame.shape[1], 1.5 * frame.shape[0]])
    draw_probe(frame, xy_px, gap_px=-210, width_px=60, from_px=(port[0], port[1]))
    if lit:
        x, y = xy_px + 300 * (port - xy_px) / np.linalg.norm(port - xy_px)
        draw_beam(frame, (x, y), radius_px=7, peak=6000)


def _window(frame: NDArray[np.uint8], xy_px: tuple[float, float], reach_px: float) -> tuple[slice, slice]:
    """The frame's rows and columns within reach of a place."""
    size = frame.shape[1::-1]
    left, top = np.clip(np.floor(np.subtract(xy_px, reach_px)), 0, size).astype(int)
    right, bottom = np.clip(np.ceil(np.add(xy_px, reach_px)) + 1, 0, size).astype(int)
    return slice(top, bottom), slice(left, right)


def _add_light(
    patch: NDArray[np.uint8], light: NDArray[np.floating], colour_bgr: tuple[float, float, float]
) -> None:
    coloured = cv2.merge([cv2.convertScaleAbs(light, alpha=share) for share in colour_bgr])
    patch[:] = cv2.add(patch, coloured)
