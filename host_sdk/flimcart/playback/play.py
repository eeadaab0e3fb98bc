"""A recording played as fast as it can be worked on, frame by frame."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from flimcart.client.cart import Cart, connect
from flimcart.recording.reader import Recording
from flimcart.recording.replay import SCHEME
from flimcart.video.source import VideoSource


class Playback(NamedTuple):
    """A recording as a cart and its video."""

    cart: Cart
    video: VideoSource
    recording: Recording


def replay_url(path: Path) -> str:
    """The URL that plays a recording with no waiting."""
    return f"{SCHEME}{path.absolute()}?speed={math.inf}"


@contextmanager
def play(path: Path) -> Iterator[Playback]:
    """Open a recording for playing, and close it afterwards."""
    url = replay_url(path)
    with connect(url) as cart, VideoSource(url) as video:
        assert cart.recording is not None
        yield Playback(cart, video, cart.recording)
