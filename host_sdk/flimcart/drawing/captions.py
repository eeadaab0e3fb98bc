"""Text on the video: the status line, the SIMULATED stamp, the emission indicator and the colour bar."""

import cv2
import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
Colour = tuple[int, int, int]

WHITE, BLACK = (255, 255, 255), (0, 0, 0)
AMBER, VIOLET, RED = (0, 190, 255), (230, 60, 150), (30, 20, 170)
FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_label(
    frame: Picture,
    text: str,
    xy_px: tuple[float, float],
    align: tuple[float, float] = (0, 0),
    ink: Colour = WHITE,
    paper: Colour = BLACK,
    size: float = 1.0,
) -> None:
    """Write `text` on a box. `align` is the point of the box, from 0 to 1, that goes at `xy_px`."""
    scale = 0.6 * size * frame.shape[0] / 720
    weight = max(1, round(1.6 * scale))
    width = cv2.getTextSize(text, FONT, scale, weight)[0][0]
    if width > 0.95 * frame.shape[1]:
        scale *= 0.95 * frame.shape[1] / width
        width = cv2.getTextSize(text, FONT, scale, weight)[0][0]
    box = np.array([width + 24 * scale, 46 * scale])
    left, top = (round(value) for value in xy_px - box * align)
    cv2.rectangle(frame, (left, top), (left + round(box[0]), top + round(box[1])), paper, cv2.FILLED)
    origin = (left + round(12 * scale), top + round(33 * scale))
    cv2.putText(frame, text, origin, FONT, scale, ink, weight, cv2.LINE_AA)


def draw_status(
    frame: Picture, status: str = "", *, warning: str = "", simulated: bool = False, emitting: bool = False
) -> None:
    """Draw the status line at the bottom, and a warning, the stamp and the indicator along the top."""
    height, width = frame.shape[:2]
    margin = height / 72
    if status:
        draw_label(frame, status, (margin, height - margin), (0, 1), size=0.9)
    if warning:
        draw_label(frame, warning, (width / 2, 5 * margin), (0.5, 0), BLACK, AMBER, 1.2)
    if simulated:
        draw_label(frame, "SIMULATED", (margin, margin), (0, 0), BLACK, WHITE, 1.1)
    if emitting:
        draw_label(frame, "LASER ON", (width - margin, margin), (1, 0), WHITE, VIOLET, 1.1)


def draw_colour_bar(frame: Picture, colours: NDArray[np.uint8], title: str, low: str, high: str) -> None:
    """Draw `colours`, (n, 3) from low to high, at the frame's right edge."""
    height, width = frame.shape[:2]
    right, top, bottom = width - height // 72, height // 3, 2 * height // 3
    bar = frame[top:bottom, max(right - height // 36 - 1, 0) : right]
    bar[:] = colours[np.linspace(len(colours) - 1, 0, len(bar)).round().astype(int), None]
    draw_label(frame, title, (right, top - height / 24), (1, 1), size=0.8)
    draw_label(frame, high, (right, top - 2), (1, 1), size=0.8)
    draw_label(frame, low, (right, bottom + 2), (1, 0), size=0.8)
