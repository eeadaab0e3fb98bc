"""What the viewer shows and what its keys do, apart from the window itself."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np

from flimcart.captions import Frame, draw_status
from flimcart.cart import Cart, Reconnected
from flimcart.live_overlay import LiveOverlay
from flimcart.messages import Context
from flimcart.overlay import MapType, Palette
from flimcart.video_source import VideoSource
from flimcart_tools.video_file import at_720p
from flimcart_tools.viewer.panel import Panel

STALE_VIDEO_S = 0.5
NOTICE_S = 12.0
WAVEFORMS_EVERY = 12
CONTEXTS: tuple[Context, ...] = ("cavity", "surface", "specimen")
ESCAPE = "\x1b"


class Console:
    """Commands run on other threads, so the picture stays live and a stop never waits behind a start."""

    def __init__(self, cart: Cart, video: VideoSource, live: LiveOverlay, snapshots: Path) -> None:
        self.full_screen = self.finished = False
        self._cart, self._video, self._live, self._snapshots = cart, video, live, snapshots
        self._workers = ThreadPoolExecutor(4)
        self._running: Future[object] | None = None
        self._context = CONTEXTS[0]
        self._notice = ("", 0.0)
        self._picture: Frame = np.zeros((720, 1280, 3), np.uint8)
        self._frame_s = time.monotonic()
        self._keys: dict[str, tuple[str, Callable[[], None]]] = {
            "n": ("new case", lambda: self._command(cart.new_case, "New case. Take a background.")),
            "b": ("background", lambda: self._command(cart.capture_background, "Background taken.")),
            "s": ("start scan", lambda: self._command(lambda: cart.start_scan(self._context))),
            " ": ("stop", self._stop),
            "r": ("reset fault", lambda: self._command(cart.reset_fault, "Ready.")),
            "t": ("scan type", self._next_context),
            "m": ("map type", self._next_map),
            "c": ("colours", self._next_palette),
            "p": ("snapshot", self._snapshot),
            "f": ("full screen", lambda: setattr(self, "full_screen", not self.full_screen)),
            "q": ("quit", lambda: setattr(self, "finished", True)),
        }
        self._panel = Panel(cart, [(key.strip() or "space", name) for key, (name, _) in self._keys.items()])
        cart.stream_waveforms(WAVEFORMS_EVERY)

    def close(self) -> None:
        self._cart.close()  # which ends any command still waiting
        self._workers.shutdown(cancel_futures=True)

    def press(self, key: str) -> None:
        if key == ESCAPE:
            self.full_screen = False
            self._stop()
        elif key.lower() in self._keys:
            self._keys[key.lower()][1]()

    def next_picture(self) -> Frame:
        """The newest frame with its map, or a blank one that says why there is none."""
        live, cart = self._live, self._cart
        if frame := self._video.read(0.1):
            self._picture, self._frame_s = (
                live.compose(*frame, captions=not self.full_screen),
                time.monotonic(),
            )
        else:
            live.take_events()
            if time.monotonic() - self._frame_s > STALE_VIDEO_S:
                self._picture = np.zeros_like(self._picture)
                emitting = cart.connected and cart.status.emitting
                warning = f"NO VIDEO from {self._video.name}"
                draw_status(
                    self._picture,
                    live.status_line(),
                    warning=warning,
                    simulated=cart.status.simulated,
                    emitting=emitting,
                )
        self._panel.follow(live.events)
        if any(isinstance(event, Reconnected) for event in live.events):
            self._submit(lambda: cart.stream_waveforms(WAVEFORMS_EVERY), "Reconnected.")
        notice = self._notice[0] if time.monotonic() - self._notice[1] < NOTICE_S else ""
        if self.full_screen:
            return self._picture
        return np.hstack(
            [at_720p(self._picture), self._panel.draw(live.overlay.shown_regions, self._facts(), notice)]
        )

    def _facts(self) -> list[str]:
        def ms(delay_ns: int | None) -> str:
            return "unknown" if delay_ns is None else f"{delay_ns / 1e6:.0f} ms"

        status, style = self._cart.status, self._live.overlay.style
        return [
            f"map: {style.map_type}   next scan: {self._context}",
            f"background: {'taken' if status.background else 'none'}   frames skipped: {self._video.dropped}",
            f"delay: cart {ms(status.video_delay_ns)}, host {ms(self._live.video_delay_ns)}",
        ]

    def _command(self, action: Callable[[], object], done: str = "") -> None:
        # Never queued: a start that waited its turn would fire the laser when nobody expects it.
        if self._running and not self._running.done():
            self._say("Still busy with the last command. Space stops it.")
        else:
            self._say("")
            self._running = self._submit(action, done)

    def _stop(self) -> None:
        running = self._running

        def stop() -> None:
            while running and not running.done():  # a stop can overtake a start that is on its way
                self._cart.stop_scan()
                wait([running], 0.05)
            self._cart.stop_scan()

        self._submit(stop, "Stopped.")

    def _submit(self, action: Callable[[], object], done: str) -> Future[object]:
        def report(future: Future[object]) -> None:
            if not future.cancelled():
                self._say(str(future.exception() or done))

        future = self._workers.submit(action)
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

    def _snapshot(self) -> None:
        path = self._snapshots / f"flimcart-{datetime.now():%Y%m%d-%H%M%S-%f}.png"
        try:
            self._snapshots.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(cv2.imencode(".png", self._picture)[1].tobytes())
            self._say(f"Saved {path}")
        except OSError as error:
            self._say(f"{path}: {error.strerror}")
