"""A recording played as fast as it can be worked on, frame by frame."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import flimcart
from flimcart.recording.replay import SCHEME
from flimcart_tools.files.video_file import quieten_opencv


class Playback(NamedTuple):
    cart: flimcart.Cart
    video: flimcart.VideoSource
    recording: flimcart.Recording


@contextmanager
def play(path: Path) -> Iterator[Playback]:
    quieten_opencv()
    url = f"{SCHEME}{path.absolute()}?speed={math.inf}"
    with flimcart.connect(url) as cart, flimcart.VideoSource(url) as video:
        assert cart.recording is not None
        yield Playback(cart, video, cart.recording)
