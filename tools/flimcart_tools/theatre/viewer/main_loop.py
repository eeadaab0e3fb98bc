"""The viewer's main loop: from its options to a cart, a video and a window."""

import signal
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

import flimcart
from flimcart.drawing.overlay import Overlay
from flimcart.drawing.style import Style
from flimcart.live.live_overlay import LiveOverlay
from flimcart.video.capture_mode import CaptureMode
from flimcart.video.crop import Crop
from flimcart.video.source import VideoSource
from flimcart.video.stereo_scale import StereoCalibration
from flimcart_kernel.errors import InputError
from flimcart_tools.files.video_file import quieten_opencv
from flimcart_tools.priority import share_the_processor
from flimcart_tools.theatre.viewer.case_files import CaseFiles
from flimcart_tools.theatre.viewer.console import Console
from flimcart_tools.theatre.viewer.keys import Action, KeyMap
from flimcart_tools.theatre.viewer.sounds import Sounds
from flimcart_tools.window import Click, Window, has_display


@dataclass(frozen=True)
class Options:
    source: str
    mode: CaptureMode
    crop: Crop | None
    side_by_side: bool
    style: Style
    folder: Path
    record: Path | None
    identity: flimcart.Identity
    all_frames: bool
    restore: Path | None
    share_port: int | None
    full_screen: bool
    keys: KeyMap
    volume: float
    stereo: StereoCalibration | None


def run_viewer(url: str | None, options: Options) -> None:
    if not has_display():
        raise InputError("there is no display for the window: set DISPLAY, or use ssh -X")
    quieten_opencv()
    share_the_processor()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        # First in, so that the lasers are heard to go off.
        sounds = stack.enter_context(closing(Sounds(options.volume))) if options.volume else None
        case = flimcart.recorded_case(options.restore) if options.restore else None
        cart = stack.enter_context(flimcart.connect(url, case=case))
        if sounds:
            cart.on_cue(sounds.play)
        video = stack.enter_context(VideoSource(options.source, **vars(options.mode)))
        crop = options.crop or (cart.recording.crop if cart.recording else Crop())
        live = LiveOverlay(cart, Overlay(options.style), crop, side_by_side=options.side_by_side)
        live.stereo = options.stereo
        if options.restore:
            live.restore(options.restore)
            advice = _how_to_resume(cart, options.keys)
            print(f"Restored the map from {options.restore}. {advice}", flush=True)
        if options.share_port is not None:
            print(f"Shared at {cart.share(options.share_port).url}", flush=True)
        files = CaseFiles(cart, live.crop, options.folder, _identity(options), all_frames=options.all_frames)
        if options.record:
            print(files.start_recording(options.record), flush=True)
        window = stack.enter_context(closing(Window("flimcart")))
        # Last in, so the lasers go off first.
        console = stack.enter_context(closing(Console(cart, video, live, files, options.keys, sounds)))
        console.full_screen = options.full_screen
        while not console.finished:
            picture = console.next_picture()
            for deed in window.show(picture, full_screen=console.full_screen, text=console.wants_text):
                if isinstance(deed, Click):
                    console.click(deed.xy_px, right=deed.right)
                else:
                    console.press(deed)


def _how_to_resume(cart: flimcart.Cart, keys: KeyMap) -> str:
    steps = []
    if cart.status.fault:
        steps.append(Action.RESET_FAULT)
    if not cart.status.background:
        steps.append(Action.BACKGROUND)
    steps.append(Action.RESUME_SCAN)
    return f"To resume, {' and then '.join(map(keys.press, steps))}."


def _identity(options: Options) -> flimcart.Identity:
    """Who the case is of. Unless the options say, a restored case is still of the same patient."""
    if options.identity or not options.restore:
        return options.identity
    with flimcart.Recording(options.restore) as recording:
        return recording.identity
