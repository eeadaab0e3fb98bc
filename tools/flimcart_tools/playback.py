"""A recording played as fast as it can be worked on, frame by frame."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import flimcart
from flimcart.recording.replay import SCHEME
from flimcart.recording.replay_video import ReplayVideo
from flimcart_tools.video_file import quieten_opencv


class Playback(NamedTuple):
    cart: flimcart.Cart
    video: ReplayVideo
    recording: flimcart.Recording


@contextmanager
def play(path: Path) -> Iterator[Playback]:
    quieten_opencv()
    url = f"{SCHEME}{path.absolute()}?speed={math.inf}"
    with flimcart.connect(url) as cart, ReplayVideo(url) as video:
        assert cart.recording is not None
        yield Playback(cart, video, cart.recording)
