"""`flimcart bridge`"""

from typing import Annotated

from typer import Argument, Option

from flimcart_tools.commands.case.video_options import (
    PaletteName,
    VideoFormat,
    VideoRate,
    VideoSize,
    parse_size,
)


def bridge(
    url: Annotated[str, Argument(help="A shared stream, tcp:127.0.0.1:PORT, or replay:FILE.")],
    video: Annotated[
        str | None, Option(help="A camera's number or device, or a stream's URL. A replay has its own.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="To serve on, for this computer only.")] = 18944,
    fps: Annotated[float, Option(min=1, max=60, help="How often to send the map, at most.")] = 15.0,
    video_size: VideoSize = None,
    video_fps: VideoRate = None,
    video_format: VideoFormat = None,
    crop: Annotated[
        tuple[float, float, float, float] | None,
        Option(help="Left, top, right and bottom of this video within the cart's, from 0 to 1."),
    ] = None,
    palette: PaletteName = "standard",
) -> None:
    """Serve the map, its points and its regions over OpenIGTLink. It only watches, and fires no laser."""
    from flimcart import LiveOverlay, Overlay, VideoSource
    from flimcart.drawing.style import Palette, Style
    from flimcart_kernel import InputError
    from flimcart_tools.files.video_file import quieten_opencv
    from flimcart_tools.theatre.bridge.server import Server
    from flimcart_tools.theatre.bridge.watching import serve, watch

    quieten_opencv()
    with Server(port) as server, watch(url) as cart:
        if video is None and cart.recording is None:
            raise InputError("give --video a camera's number or device, or a stream's URL")
        if cart.recording and video and not video.startswith("replay:"):
            raise InputError("a replay's points belong on its own video: leave out --video")
        edges = crop or (cart.recording.crop if cart.recording else (0, 0, 1, 1))
        live = LiveOverlay(cart, Overlay(Style(palette=Palette(palette))), edges)
        source = url if cart.recording or video is None else video
        with VideoSource(source, size=parse_size(video_size), fps=video_fps, fourcc=video_format) as frames:
            serve(server, cart, live, frames, fps)
