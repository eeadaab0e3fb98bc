"""Follows a shared stream or a replay, and publishes its map."""

import math
import time
from collections.abc import Iterator

import flimcart
from flimcart.recording.replay import SCHEME
from flimcart.video.host_frame import HostFrame
from flimcart_kernel import InputError
from flimcart_tools.files.output import note
from flimcart_tools.theatre.bridge.map_messages import MapMessages
from flimcart_tools.theatre.bridge.server import Server

_WAIT_S = 0.05
_EARLY_SHARE = 0.9  # of the period, after which the next is sent: frames come a little unevenly
_ONLY_WATCHES = (
    "the bridge only watches. Give it the URL that `flimcart view --share PORT` or `cart.share()` serves, "
    "or replay:FILE"
)


def watch(url: str) -> flimcart.Cart:
    """Connect to a shared stream or a replay. Raises InputError for a cart, and keeps no control of it."""
    if not url.startswith((SCHEME, "tcp:")):
        raise InputError(f"{url}: {_ONLY_WATCHES}")
    cart = flimcart.connect(url)
    if not (cart.recording or cart.info.read_only):
        cart.close()
        raise InputError(f"{url} is a cart, and {_ONLY_WATCHES}")
    return cart


def serve(
    server: Server, cart: flimcart.Cart, live: flimcart.LiveOverlay, video: flimcart.VideoSource, fps: float
) -> None:
    """Publish the map until Ctrl-C, or the end of a replay, whose last map stays with its clients."""
    messages = MapMessages(cart, live)
    sent_s = -math.inf
    note(f"Serving OpenIGTLink on 127.0.0.1:{server.port}. Ctrl-C stops it.")
    try:
        for frame in _replayed_frames(server, video) if cart.recording else _live_frames(video):
            if frame:
                messages.update(frame.bgr, frame.host_ns)
            else:
                live.take_events()
            if server.clients and time.monotonic() - sent_s >= _EARLY_SHARE / fps:
                sent_s = time.monotonic()
                server.publish(messages.pack())
        server.publish(messages.pack())
    except KeyboardInterrupt:
        server.publish(messages.pack_stopped())


def _replayed_frames(server: Server, video: flimcart.VideoSource) -> Iterator[HostFrame | None]:
    note("The replay begins when a client connects.")
    while not server.clients:
        time.sleep(_WAIT_S)
    yield from video


def _live_frames(video: flimcart.VideoSource) -> Iterator[HostFrame | None]:
    """For ever. While no frame comes it gives None, so that clients still hear of that."""
    while True:
        yield video.read(_WAIT_S)
