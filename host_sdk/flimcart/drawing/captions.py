"""Text on the video: the verdict, the status line, warnings, the SIMULATED stamp and the laser indicator."""

import re
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.layer import MAX_SIDE_PX
from flimcart.drawing.lettering import lettering
from flimcart.drawing.sprites import Pasted
from flimcart_findings import Verdict

Picture = NDArray[np.uint8]
Colour = tuple[int, int, int]  # BGR

WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
AMBER = (0, 190, 255)  # for warnings alone
YELLOW = (0, 245, 255)  # cancer's colour, which nothing else on the picture has
VIOLET = (230, 60, 150)
RED = (30, 20, 170)
SLATE = (58, 46, 38)
_NAVY = (130, 75, 10)

FONT = cv2.FONT_HERSHEY_SIMPLEX
MARGIN = 1 / 72  # of the frame's height, between a caption and the edge
REFERENCE_HEIGHT_PX = 720  # sizes and weights are given for a frame of this height
SMALL_TEXT = 0.8  # of the usual size, for labels on the map

_FONT_SCALE = 0.6  # OpenCV's, for text of the usual size at the reference height
_WIDEST = 0.95  # of the frame's width
_ROW_PITCH = 3.7  # of the lines at the top, in margins
_STATUS_SIZE = 0.9
# These are pixels, at a font scale of 1.
_BOX_HEIGHT = 46
_BASELINE = 33
_PADDING = 12
_STROKE_WEIGHT = 1.6
_LETTER_SIZE = 32
_SMALLEST_LETTER_PX = 4

# Ink and paper. Nothing is green, since nothing is called clear.
_VERDICT_COLOURS: dict[Verdict, tuple[Colour, Colour]] = {
    Verdict.SUSPICIOUS: (BLACK, YELLOW),
    Verdict.DOUBTFUL: (BLACK, WHITE),
    Verdict.NOTHING_FOUND: (WHITE, _NAVY),
    Verdict.NOT_ASSESSED: (WHITE, SLATE),
}


def label(text: str, scale: float, ink: Colour, paper: Colour, widest_px: int) -> Picture:
    """`text` on a box, in RGBA. `scale` is OpenCV's font scale; text that would be too wide is smaller."""
    if not text.isascii():  # OpenCV's fonts have nothing else
        return _label_in_any_script(text, scale, ink, paper, widest_px)
    weight = max(1, round(_STROKE_WEIGHT * scale))
    (width, _), _ = cv2.getTextSize(text, FONT, scale, weight)
    if width > widest_px:
        scale *= widest_px / width
        (width, _), _ = cv2.getTextSize(text, FONT, scale, weight)
    box = np.empty((round(_BOX_HEIGHT * scale) + 1, round(width + 2 * _PADDING * scale) + 1, 3), np.uint8)
    cv2.rectangle(box, (0, 0), box.shape[1::-1], paper, cv2.FILLED)
    origin = (round(_PADDING * scale), round(_BASELINE * scale))
    cv2.putText(box, text, origin, FONT, scale, ink, weight, cv2.LINE_AA)
    return np.asarray(cv2.cvtColor(box, cv2.COLOR_BGR2RGBA), np.uint8)


def _label_in_any_script(text: str, scale: float, ink: Colour, paper: Colour, widest_px: int) -> Picture:
    size_px = max(round(_LETTER_SIZE * scale), _SMALLEST_LETTER_PX)
    cover = lettering(text, size_px)
    if cover.shape[1] > widest_px:
        cover = lettering(text, max(size_px * widest_px // cover.shape[1], _SMALLEST_LETTER_PX))
    padding = round(_PADDING * scale)
    inked = np.pad(cover, ((0, 0), (padding, padding)))[..., None] / 255
    box = np.rint(inked * ink + (1 - inked) * paper).astype(np.uint8)
    return np.asarray(cv2.cvtColor(box, cv2.COLOR_BGR2RGBA), np.uint8)


def label_for(
    frame_size: tuple[int, int],
    text: str,
    ink: Colour = WHITE,
    paper: Colour = BLACK,
    size: float = 1.0,
    widest_px: float | None = None,
) -> Picture:
    """A label that suits a frame of this width and height. `size` is over that of the usual text."""
    width, height = frame_size
    scale = _FONT_SCALE * size * height / REFERENCE_HEIGHT_PX
    return label(text, scale, ink, paper, round(widest_px or _WIDEST * width))


@lru_cache(64)
def small_label(
    frame_size: tuple[int, int], text: str, ink: Colour = WHITE, paper: Colour = BLACK
) -> Picture:
    """`label_for`, of the size that goes on the map. The latest are kept."""
    return label_for(frame_size, text, ink, paper, SMALL_TEXT)


@lru_cache(4)
def answer_captions(frame_size: tuple[int, int], answers: tuple[tuple[Verdict, str], ...]) -> list[Pasted]:
    """A row at the top for each verdict and its words."""
    width, height = frame_size
    room_px = max(width - height / 2, width / 2)  # between the stamp and the indicator
    captions = []
    for row, (verdict, words) in enumerate(answers):
        ink, paper = _VERDICT_COLOURS[verdict]
        picture = label_for(frame_size, words, ink, paper, size=1.25, widest_px=room_px)
        top = (1 + _ROW_PITCH * row) * MARGIN * height
        captions.append(Pasted.at(picture, (width / 2, top), align=(0.5, 0)))
    return captions


@lru_cache(8)
def notice_captions(
    frame_size: tuple[int, int], warnings: tuple[str, ...], rows_above: int, simulated: bool, emitting: bool
) -> list[Pasted]:
    """The warnings, below the rows that the verdict has; and the stamp and indicator in the top corners."""
    width, height = frame_size
    margin = MARGIN * height
    captions = []
    for row, text in enumerate(filter(None, warnings), start=rows_above):
        picture = label_for(frame_size, text, BLACK, AMBER, size=1.2)
        captions.append(Pasted.at(picture, (width / 2, (1.5 + _ROW_PITCH * row) * margin), align=(0.5, 0)))
    if simulated:
        picture = label_for(frame_size, "SIMULATED", BLACK, WHITE, size=1.1)
        captions.append(Pasted.at(picture, (margin, margin), align=(0, 0)))
    if emitting:
        picture = label_for(frame_size, "LASER ON", WHITE, VIOLET, size=1.1)
        captions.append(Pasted.at(picture, (width - margin, margin), align=(1, 0)))
    return captions


@lru_cache(4)
def status_captions(frame_size: tuple[int, int], status: str) -> list[Pasted]:
    """The status line, at the bottom left."""
    if not status:
        return []
    width, height = frame_size
    # Its counts change with every frame, so it is put together from digits and words that are kept.
    parts = [_unpadded(frame_size, part) for part in ("", *re.findall(r"\d|\D+", status), "")]
    if status.isascii() and sum(part.shape[1] for part in parts) <= _WIDEST * width:
        picture = np.concatenate(parts, axis=1)
    else:
        picture = label_for(frame_size, status, size=_STATUS_SIZE)
    return [Pasted.at(picture, (MARGIN * height, height - MARGIN * height), align=(0, 1))]


@lru_cache(128)
def _unpadded(frame_size: tuple[int, int], text: str) -> Picture:
    """Part of the status line. With no text, it is the padding at either end."""
    picture = label_for(frame_size, text, size=_STATUS_SIZE, widest_px=MAX_SIDE_PX)
    padding = round(_PADDING * _FONT_SCALE * _STATUS_SIZE * frame_size[1] / REFERENCE_HEIGHT_PX)
    return picture[:, padding : picture.shape[1] - padding - 2] if text else picture[:, :padding]


_kept_label = lru_cache(16)(label_for)


def draw_label(
    frame: Picture,
    text: str,
    xy_px: tuple[float, float],
    align: tuple[float, float] = (0, 0),
    ink: Colour = WHITE,
    paper: Colour = BLACK,
    size: float = 1.0,
) -> None:
    """Write on a BGR frame. `align` is the point of the text's box, from 0 to 1, that goes at `xy_px`."""
    picture = _kept_label((frame.shape[1], frame.shape[0]), text, ink, paper, size)
    _paste_on_frame(frame, Pasted.at(picture, xy_px, align))


def draw_status(
    frame: Picture,
    status: str = "",
    *,
    warning: str | Sequence[str] = (),
    simulated: bool = False,
    emitting: bool = False,
    rows_above: int = 1,
) -> None:
    """Draw the status line, any warnings, the stamp and the indicator on a BGR frame."""
    frame_size = (frame.shape[1], frame.shape[0])
    warnings = (warning,) if isinstance(warning, str) else tuple(warning)
    notices = notice_captions(frame_size, warnings, rows_above, simulated, emitting)
    for caption in status_captions(frame_size, status) + notices:
        _paste_on_frame(frame, caption)


def _paste_on_frame(frame: Picture, caption: Pasted) -> None:
    in_bgr = np.asarray(cv2.cvtColor(caption.picture, cv2.COLOR_RGBA2BGR), np.uint8)
    caption._replace(picture=in_bgr).copy_into(frame)
