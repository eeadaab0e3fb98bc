"""`flimcart record`: one background and one scan, saved with the host's video and its map."""

import math
import secrets
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import flimcart
from flimcart.recording.identity import Identity
from flimcart.recording.replay import SCHEME
from flimcart_kernel import InputError
from flimcart_protocol.messages import Context
from flimcart_tools import prompts
from flimcart_tools.files.output import note
from flimcart_tools.files.writing.kinds import irreplaceable
from flimcart_tools.files.writing.outputs import Outputs
from flimcart_tools.priority import prompt_threads

if TYPE_CHECKING:
    from flimcart_tools.theatre.filming import Filming

_TICK_S = 0.01
_DRAFT_NAME_CHARACTERS = 80  # of the output's name, so that the draft's is not too long for the disk
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class HostVideo(NamedTuple):
    """The arguments of `VideoSource`."""

    name: str
    size: tuple[int, int] | None
    fps: float | None
    fourcc: str | None


def record_case(
    url: str | None,
    out: Path,
    source: HostVideo | None,
    crop: tuple[float, float, float, float],
    context: Context,
    seconds: float | None,
    *,
    identity: Identity,
    all_frames: bool,
    reset_fault: bool,
    overwrite: bool,
) -> None:
    """Record until `seconds` of scanning, Ctrl-C or the scan's own end. With no scan, it leaves no file."""
    if url and url.startswith(SCHEME):
        raise InputError(f"{url} is already a recording: copy its file")
    inputs = [Path(source.name)] if source else []
    output = Outputs("record", inputs, overwrite=overwrite).claim(out, irreplaceable)
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        video = None
        if source:
            from flimcart_tools.theatre.filming import Filming, open_video  # only video needs OpenCV

            video = stack.enter_context(open_video(source.name, source.size, source.fps, source.fourcc))
        with prompt_threads():  # a reading thread that fell half a second behind would end the scan
            cart = stack.enter_context(flimcart.connect(url))
        stack.enter_context(prompts.naming_the_reset("record"))
        prompts.require_no_fault(cart, reset=reset_fault)
        prompts.confirm_laser(cart)
        draft = _draft_path(out)
        is_stream = draft.exists() and not draft.is_file()
        recorder = cart.record(
            draft, overwrite=is_stream, crop=crop, identity=identity, all_frames=all_frames
        )
        scanned = False
        try:
            with (
                recorder,
                Filming(cart, video, recorder, crop) if video else nullcontext() as filming,
                _stopping(cart),
            ):
                _take_background(cart, context)
                if not recorder.error:
                    scan = cart.start_scan(context, site=identity.site)
                    scanned = True
                    if scan.no_calls:
                        note(f"Lifetimes only, and no calls: {scan.no_calls}.")
                    if draft != out:
                        output.require_replaceable()
                        recorder.path = draft.replace(out)
                    _follow_scan(cart, recorder, filming, seconds)
        finally:
            if recorder.error:
                pass  # closing it has raised that
            elif scanned:
                _report(cart, recorder)
            elif draft.is_file():  # or it would stand in the way of the next try
                draft.unlink()
                note("No scan began, so no recording is kept.")
    if not scanned:
        raise InputError("stopped before the scan")


def _draft_path(out: Path) -> Path:
    """Where recording begins. A file that is to be replaced stays until there is a scan to take its place."""
    if not out.is_file():
        return out
    return out.with_name(f"{out.name[:_DRAFT_NAME_CHARACTERS]}.partial-{secrets.token_hex(4)}")


def _take_background(cart: flimcart.Cart, context: Context) -> None:
    prompts.place_probe(cart, "air")
    note("Warming the lasers up and taking the background.")
    cart.capture_background()
    if cart.info.real_laser and context != "standard":
        note("Bring the probe to the tissue, then press Enter.")
        input()
    else:
        prompts.place_probe(cart, "standard")


def _follow_scan(
    cart: flimcart.Cart, recorder: flimcart.Recorder, filming: "Filming | None", seconds: float | None
) -> None:
    """Return when the time is up, or the scan or the recording ends. Raises CartFault or LinkLost."""
    note("Scanning and recording. Ctrl-C stops." if seconds is None else f"Scanning for {seconds:g} s.")
    end_s = time.monotonic() + (seconds or math.inf)
    reconnections = cart.reconnections

    def must_stop() -> bool:
        return bool(recorder.error) or time.monotonic() >= end_s

    while filming and filming.is_mapping:
        filming.attend()
        status = cart.status
        if status.fault or not cart.connected or cart.reconnections != reconnections:
            break  # `points` says what went wrong
        if must_stop() or status.scan is None or status.scan.end:
            return
        time.sleep(_TICK_S)
    for _ in cart.points():
        if must_stop():
            return


@contextmanager
def _stopping(cart: flimcart.Cart) -> Iterator[None]:
    """However the block ends, the lasers go off before anything else is tidied."""
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for number in _STOP_SIGNALS:  # a second Ctrl-C must not cost the file its end
            signal.signal(number, signal.SIG_IGN)
        with suppress(flimcart.FlimcartError):
            cart.stop_scan()


def _report(cart: flimcart.Cart, recorder: flimcart.Recorder) -> None:
    lost = cart.losses.points_lost
    scan = cart.status.scan
    ending = scan.end if scan and scan.end else "a lost link"
    simulated = "simulated " if cart.info.status.simulated else ""
    print(
        f"Wrote {recorder.path}, {recorder.bytes_written / 1e6:.1f} MB: "
        f"{recorder.points} {simulated}points and {recorder.frames} frames of video. "
        f"The scan's end: {ending}."
    )
    if recorder.frames_left_out:
        note(
            f"{recorder.frames_left_out} frames with neither the beam nor scanned tissue in view were "
            "left out. --all-frames keeps every frame."
        )
    if lost or recorder.messages_dropped or recorder.frames_dropped:
        note(
            f"The link lost {lost} points. A slow disk or host cost {recorder.messages_dropped} messages "
            f"and {recorder.frames_dropped} frames."
        )
