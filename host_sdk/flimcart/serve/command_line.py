"""Give a cart's map to the program that started this one, through its pipes and shared memory."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Sequence
from typing import BinaryIO, get_args

import cv2

from flimcart.case.storing.journal import recorded_case
from flimcart.client.cart import Cart, connect
from flimcart.clock import now_ns
from flimcart.drawing.overlay import Overlay
from flimcart.errors import FlimcartError
from flimcart.live.live_overlay import LiveOverlay
from flimcart.serve import events
from flimcart.serve.pipes import Output, read_lines, take_standard_streams
from flimcart.serve.schema import schema_json
from flimcart.serve.server import Server
from flimcart.threads import start_thread
from flimcart.video.colour_space import ColourSpace, Matrix
from flimcart.video.stereo_scale import StereoCalibration


def main(arguments: Sequence[str]) -> int:
    """Serve until standard input ends, or SIGTERM comes. Returns the exit status."""
    options = _parser().parse_args(arguments)
    if options.schema:
        print(schema_json(), end="")
        return 0
    lines_in, lines_out = take_standard_streams()
    output = Output(lines_out)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    cv2.setNumThreads(1)  # its idle threads spin, on cores that the parent needs
    problem = None
    try:
        with contextlib.suppress(KeyboardInterrupt):
            case = recorded_case(options.restore) if options.restore else options.case
            with connect(options.url, case=case) as cart:
                _serve(cart, options, lines_in, output)
    except (FlimcartError, ValueError) as error:
        problem = error.worded({}) if isinstance(error, FlimcartError) else str(error)
        print(f"flimcart: {problem}", file=sys.stderr)
    output.send(events.encode(events.Ended(error=problem)))
    output.flush()
    return 1 if problem else 0


def _serve(cart: Cart, options: argparse.Namespace, lines_in: BinaryIO, output: Output) -> None:
    def send(event: object) -> None:
        output.send(events.encode(event))

    def listen() -> None:
        for line in read_lines(lines_in):
            server.hear(line)
        cart.request_stop()
        parent_gone.set()

    def listening_failed(error: FlimcartError) -> None:
        server.failure = error

    colour_space = ColourSpace(options.yuv_matrix, options.full_range)
    live = LiveOverlay(
        cart,
        Overlay() if options.radius_px is None else Overlay(radius_px=options.radius_px),
        video_delay_ns=None if options.video_delay_ms is None else options.video_delay_ms * 1_000_000,
        colour_space=colour_space,
        side_by_side=options.side_by_side,
    )
    if options.stereo_calibration:
        live.stereo = StereoCalibration.load(*options.stereo_calibration)
    if options.restore:
        live.restore(options.restore)
    share_url = None if options.share is None else cart.share(options.share).url
    send(events.Ready(version=events.VERSION, host_ns=now_ns(), cart=cart.info, share_url=share_url))
    parent_gone = threading.Event()
    with contextlib.closing(Server(cart, live, colour_space, send)) as server:
        start_thread("input", listen, listening_failed)
        while not (parent_gone.is_set() or output.failure or server.failure):
            server.step()
    if server.failure:
        raise FlimcartError(f"serve failed ({server.failure!r}): start it again") from server.failure
    if output.failure and not parent_gone.is_set():
        raise output.failure


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("flimcart serve", description=__doc__)
    add = parser.add_argument
    add("url", nargs="?", metavar="URL", help="the cart; by default, the one on USB")
    add("--schema", action="store_true", help="print the JSON Schema of the commands and events, and exit")
    carry_on = parser.add_mutually_exclusive_group().add_argument
    carry_on("--case", help="go on with this case, and do not begin a new one")
    carry_on("--restore", metavar="RECORDING", help="go on with a recording's case, maps and marks")
    add("--side-by-side", action="store_true", help="each frame holds the left eye and then the right")
    add("--stereo-calibration", action="append", metavar="FILE", help="OpenCV's, for a scale in millimetres")
    add("--yuv-matrix", choices=get_args(Matrix), help="by default, bt709 for frames of over 576 lines")
    add("--full-range", action="store_true", help="luma runs from 0 to 255, and not from 16 to 235")
    add("--video-delay-ms", type=int, metavar="MS", help="in place of the measured delay of your video")
    add("--radius-px", type=int, metavar="PX", help="of the map's disks, at 720p")
    add("--share", type=int, metavar="PORT", help="let programs on this computer watch; 0 is any free port")
    return parser
