"""The options that the commands with video have in common."""

import re
from typing import Annotated, Literal

from typer import Option

from flimcart_kernel import InputError

VideoSize = Annotated[
    str | None, Option(metavar="WxH", help="Of a capture card, such as 1920x1080. By default, its largest.")
]
VideoRate = Annotated[float | None, Option(min=1, max=240, help="Frames a second, of a capture card.")]
VideoFormat = Annotated[str | None, Option(metavar="FOURCC", help="Of a capture card, such as MJPG or YUYV.")]
PaletteName = Annotated[
    Literal["standard", "paper"], Option(help="Blue and yellow, with gaps marked; or plain green and red.")
]


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,5})\s*[xX×,]\s*(\d{1,5})\s*", text)
    if not match:
        raise InputError(f"--video-size is a width and a height, such as 1920x1080, not {text}")
    return int(match[1]), int(match[2])
