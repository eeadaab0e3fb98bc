"""Text in any script, in whichever of the system's fonts has its characters."""

import shutil
import subprocess
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

# Pillow looks for these in the system's folders. They serve where there is no fontconfig.
_USUAL_FONTS = (
    # Linux
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    # Windows
    "segoeui.ttf",
    "msyh.ttc",
    "malgun.ttf",
    "Nirmala.ttf",
    "LeelawUI.ttf",
    "seguisym.ttf",
    # macOS
    "Arial Unicode.ttf",
)
_LINE_HEIGHT = 1.5  # of the font's size
_BASELINE = 1.1
_INVISIBLE = "ZC"  # Unicode's categories of spaces and controls
_NO_SUCH_CHARACTER = "\U0010ffff"
_TRIAL_PX = 16
_FONTCONFIG_S = 0.5


class _Face(NamedTuple):
    file: str
    number: int = 0  # in a file of several


def lettering(text: str, size_px: int) -> NDArray[np.uint8]:
    """How much of each pixel a line of text covers, from 0 to 255. A character in no font is a box."""
    runs = [(run, _font(face, size_px)) for run, face in _runs(text)]
    widths = [font.getlength(run) for run, font in runs]
    picture = Image.new("L", (round(sum(widths)) + 1, round(_LINE_HEIGHT * size_px)))
    pen = ImageDraw.Draw(picture)
    left = 0.0
    for (run, font), width in zip(runs, widths, strict=True):
        pen.text((left, _BASELINE * size_px), run, fill=255, font=font, anchor="ls")
        left += width
    return np.asarray(picture)


@lru_cache(256)
def _runs(text: str) -> list[tuple[str, _Face | None]]:
    """The text in parts, each with its font. One font is preferred, so that a script is shaped as a whole."""
    letters = "".join(sorted({each for each in text if unicodedata.category(each)[0] not in _INVISIBLE}))
    face = _face_with(letters)
    if face:
        return [(text, face)]
    return [("".join(run), face) for face, run in groupby(text, _face_with)]


@lru_cache(4096)
def _face_with(characters: str) -> _Face | None:
    """A font that has all of these characters, if the system has one."""
    for face in _installed_faces():
        if _has_all(face, characters):
            return face
    other = _ask_fontconfig(characters)
    return other if other and _has_all(other, characters) else None


@cache
def _installed_faces() -> list[_Face]:
    faces = []
    for name in _USUAL_FONTS:
        with suppress(OSError):
            faces.append(_Face(str(ImageFont.truetype(name).path)))
    return faces


def _ask_fontconfig(characters: str) -> _Face | None:
    program = shutil.which("fc-match")
    if program is None:
        return None
    wanted = "sans:scalable=true:color=false:charset=" + " ".join(f"{ord(each):x}" for each in characters)
    try:
        answer = subprocess.check_output([program, "-f", "%{index} %{file}", wanted], timeout=_FONTCONFIG_S)
        number, file = answer.decode().split(" ", 1)
        face = _Face(file, int(number))
        _font(face, _TRIAL_PX)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return face


def _has_all(face: _Face, characters: str) -> bool:
    """Whether a font has them all. It draws every character that it lacks in the same way."""
    font = _font(face, _TRIAL_PX)
    missing = bytes(font.getmask(_NO_SUCH_CHARACTER))
    return all(bytes(font.getmask(each)) != missing for each in characters)


@lru_cache(64)
def _font(face: _Face | None, size_px: int) -> ImageFont.FreeTypeFont:
    if face:
        return ImageFont.truetype(face.file, size_px, index=face.number)
    font = ImageFont.load_default(size_px)
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font
