"""What the viewer shows and what its keys do, apart from the window itself."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial

import numpy as np

from flimcart.client.cart import Cart
from flimcart.drawing.captions import AMBER, BLACK, RED, WHITE, Picture, draw_label, draw_status
from flimcart.drawing.overlay import MapType, Palette
from flimcart.live.live_overlay import LiveOverlay
from flimcart.stream.events import Disconnected, Reconnected
from flimcart.video.source import VideoSource
from flimcart_protocol.messages import Context
from flimcart_tools.files.video_file import at_720p
from flimcart_tools.viewer.case_files import CaseFiles
from flimcart_tools.viewer.panel import Panel

STALE_VIDEO_S = 0.5
NOTICE_S = 12.0
WAVEFORMS_EVERY = 12
CONTEXTS: tuple[Context, ...] = ("cavity", "surface", "specimen")
ESCAPE = "\x1b"


class Console:
    """Commands run on other threads, so the picture stays live and a stop waits for no start or disk."""

    def __init__(self, cart: Cart, video: VideoSource, live: LiveOverlay, files: CaseFiles) -> None:
        self.full_screen = self.finished = False
        self._cart, self._video, self._live, self._files = cart, video, live, files
        self._commander, self._stopper, self._clerk = (ThreadPoolExecutor(1) for _ in range(3))
        self._running: Future[str] | None = None
        self._context = CONTEXTS[0]
        self._notice = ("", 0.0)
        self._picture: Picture = np.zeros((720, 1280, 3), np.uint8)
        self._frame, self._frame_s = self._picture, time.monotonic()
        self._keys: dict[str, tuple[str, Callable[[], object]]] = {
            "n": ("new case", lambda: self._command(self._new_case)),
            "b": ("background", lambda: self._command(self._background)),
            "s": ("next scan" if cart.recording else "start scan", lambda: self._command(self._start)),
            " ": ("stop", self._stop),
            "r": ("reset fault", lambda: self._command(self._reset)),
            "t": ("scan type", self._next_context),
            "m": ("map type", self._next_map),
            "c": ("colours", self._next_palette),
            "p": ("snapshot", lambda: self._submit(partial(files.snapshot, self._picture))),
            "v": ("record", lambda: self._submit(files.toggle_recording)),
            "f": ("full screen", lambda: setattr(self, "full_screen", not self.full_screen)),
            "q": ("quit", lambda: setattr(self, "finished", True)),
        }
        if cart.recording:
            self._keys = {key: action for key, action in self._keys.items() if key not in "nbrtv"}
        self._panel = Panel(cart, [(key.strip() or "space", name) for key, (name, _) in self._keys.items()])
        cart.stream_waveforms(WAVEFORMS_EVERY)

    def close(self) -> None:
        try:
            self._cart.close()  # which ends any command still waiting
        finally:
            for worker in (self._commander, self._stopper, self._clerk):
                worker.shutdown(cancel_futures=True)
        self._say(self._files.stop_recording())

    def press(self, key: str) -> None:
        if key == ESCAPE:
            self.full_screen = False
            self._stop()
        elif key.lower() in self._keys:
            self._keys[key.lower()][1]()

    def next_picture(self) -> Picture:
        """The newest frame with its map, or a blank one that says why there is none."""
        live = self._live
        if frame := self._video.read(0.1):
            self._files.add_frame(frame)
            self._picture = self._stamp(live.compose(*frame, captions=not self.full_screen))
            self._frame, self._frame_s = frame.bgr, time.monotonic()
        else:
            live.take_events()
            if time.monotonic() - self._frame_s > STALE_VIDEO_S:
                self._picture = self._stamp(self._without_video())
        self._files.follow_cart()
        self._panel.follow(live.events)
        for event in live.events:
            if isinstance(event, Reconnected):
                self._submit(self._resume)
            elif isinstance(event, Disconnected):
                self._say(f"Disconnected: {event.reason}.")
        if self.full_screen:
            return self._picture
        notice = self._notice[0] if time.monotonic() - self._notice[1] < NOTICE_S else ""
        panel = self._panel.draw(live.overlay.shown_regions, self._facts(), notice)
        return np.hstack([at_720p(self._picture), panel])

    def _without_video(self) -> Picture:
        """A live view shows nothing stale. A replay keeps its last frame, so that its maps can be studied."""
        cart, live = self._cart, self._live
        if cart.recording:
            picture, warning = self._frame.copy(), ""
            live.overlay.draw(picture, live.tracker.view)
        else:
            picture, warning = np.zeros_like(self._frame), f"NO VIDEO from {self._video.name}"
        emitting = cart.connected and cart.status.emitting
        draw_status(
            picture, live.status_line(), warning=warning, simulated=cart.status.simulated, emitting=emitting
        )
        return picture

    def _stamp(self, picture: Picture) -> Picture:
        height, width = picture.shape[:2]
        corner, recorder = (width - height / 72, height - height / 72), self._files.recorder
        if self._cart.recording:
            draw_label(picture, "REPLAY", corner, (1, 1), BLACK, WHITE)
        elif recorder and recorder.error:
            draw_label(picture, "RECORDING FAILED: press v", corner, (1, 1), BLACK, AMBER)
        elif recorder:
            draw_label(picture, f"REC {recorder.bytes_written / 1e6:.0f} MB", corner, (1, 1), WHITE, RED)
        return picture

    def _facts(self) -> list[str]:
        def ms(delay_ns: int | None) -> str:
            return "unknown" if delay_ns is None else f"{delay_ns / 1e6:.0f} ms"

        status, style = self._cart.status, self._live.overlay.style
        return [
            f"map: {style.map_type}   next scan: {self._context}",
            f"background: {'taken' if status.background else 'none'}   frames skipped: {self._video.dropped}",
            f"delay: cart {ms(status.video_delay_ns)}, host {ms(self._live.video_delay_ns)}",
        ]

    def _command(self, action: Callable[[], str]) -> None:
        # Never queued: a start that waited its turn would fire the laser when nobody expects it.
        if self._running and not self._running.done():
            self._say("Still busy with the last command. Space stops it.")
        else:
            self._say("")
            self._running = self._submit(action, self._commander)

    def _new_case(self) -> str:
        self._cart.new_case()
        return f"New case. Take a background. {self._files.begin_case()}".strip()

    def _background(self) -> str:
        self._cart.capture_background()
        return "Background taken."

    def _start(self) -> str:
        return f"Scan {self._cart.start_scan(self._context).number} started."

    def _reset(self) -> str:
        self._cart.reset_fault()
        return "Ready."

    def _resume(self) -> str:
        self._cart.stream_waveforms(WAVEFORMS_EVERY)
        return "Reconnected."

    def _stop(self) -> None:
        running = self._running

        def stop() -> str:
            while running and not running.done():  # a stop can overtake a start that is on its way
                self._cart.stop_scan()
                wait([running], 0.05)
            self._cart.stop_scan()
            return "Stopped."

        self._submit(stop, self._stopper)

    def _submit(self, action: Callable[[], str], worker: ThreadPoolExecutor | None = None) -> Future[str]:
        def report(future: Future[str]) -> None:
            if not future.cancelled():
                self._say(str(future.exception() or future.result()))

        future = (worker or self._clerk).submit(action)
        future.add_done_callback(report)
        return future

    def _say(self, notice: str) -> None:
        self._notice = notice, time.monotonic()
        if notice:
            print(notice, flush=True)

    def _next_context(self) -> None:
        self._context = CONTEXTS[(CONTEXTS.index(self._context) + 1) % len(CONTEXTS)]
        self._say(f"Next scan: {self._context}.")

    def _next_map(self) -> None:
        overlay = self._live.overlay
        maps = [(kind, 1) for kind in MapType]
        maps += [(MapType.LIFETIME, channel) for channel in range(2, self._cart.info.channels + 1)]
        kind, channel = maps[(maps.index((overlay.style.map_type, overlay.style.channel)) + 1) % len(maps)]
        overlay.style = replace(overlay.style, map_type=kind, channel=channel)
        self._say(f"Map: {kind}{f' {channel}' * (kind == MapType.LIFETIME)}.")

    def _next_palette(self) -> None:
        overlay = self._live.overlay
        overlay.style = replace(overlay.style, palette=next(p for p in Palette if p != overlay.style.palette))
        self._say(f"Colours: {overlay.style.palette}.")
