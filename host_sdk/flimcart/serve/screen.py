"""Takes a parent's frames to a `LiveOverlay`, and its layers back. One thread uses it."""

from collections.abc import Callable
from dataclasses import replace

import cv2

from flimcart.case.case_finding import CaseFinding
from flimcart.client.cart import Cart
from flimcart.clock import now_ns
from flimcart.drawing.captions import Picture
from flimcart.live.layers import STALE, STALE_NS, Eye
from flimcart.live.live_overlay import LiveOverlay
from flimcart.live.warnings import WarningKind
from flimcart.serve import case_events, commands, events
from flimcart.serve.colour_key import apply_key
from flimcart.serve.shared_video import FRAME_SLOTS, SharedVideo
from flimcart.stream.cues import Cue
from flimcart.video.colour_space import ColourSpace
from flimcart.video.pixel_format import to_bgr

_CLOCK_SLACK_NS = 5_000_000_000  # a frame's time that is further from now is on another clock


class Screen:
    def __init__(
        self, cart: Cart, live: LiveOverlay, colour_space: ColourSpace, send: Callable[[object], None]
    ) -> None:
        self._cart = cart
        self._live = live
        self._colour_space = colour_space
        self._send = send
        self._video: SharedVideo | None = None
        self._stale_at_ns: int | None = None  # when the parent is due the layer that takes the map away
        self._told: tuple[object, ...] = ()  # what the parent last heard of the finding
        self._frames_skipped = 0
        self._skips_recorded = 0
        self._layers_skipped = 0

    def open(self, request: commands.OpenVideo) -> None:
        video = SharedVideo(request)
        self.close()
        self._video = video
        self._live.pixel_format = request.pixel_format
        self._stale_at_ns = None
        self._send(video.description)

    def close(self) -> None:
        if self._video:
            self._video.close()
            self._video = None

    def poll(self) -> None:
        """Take the cart's events with no frame, and pass them on."""
        live = self._live
        live.take_events()
        self._pass_events_on()
        no_video = self._stale_at_ns is None or now_ns() > self._stale_at_ns
        if no_video and live.scans and live.scans[-1].end:  # a scan with no frames still gets its answer
            live.end_video()
            self._tell_finding(live.finding())

    def show(self, frame: commands.Frame, host_ns: int, *, skip: str | None) -> None:
        """Track a frame, and send the parent its events and its layer. `skip` is a reason to pass it over."""
        video = self._require_video()
        if not 0 <= frame.slot < FRAME_SLOTS:
            raise ValueError(f"a frame's slot is 0 to {FRAME_SLOTS - 1}, not {frame.slot}")
        eyes = None if skip else video.copy_frame(frame)
        if eyes is None:
            self._frames_skipped += 1
            self._send(events.FrameDone(slot=frame.slot, skipped=skip or "torn"))
            return
        self._send(events.FrameDone(slot=frame.slot, skipped=None))
        if abs(host_ns - now_ns()) > _CLOCK_SLACK_NS and not self._cart.recording:
            raise ValueError("host_ns is over 5 s from now: use the clock of `ready`, or leave it out")
        self._record(eyes[0], host_ns)
        self._live.update(eyes[0], host_ns, eyes[1] if len(eyes) == 2 else None)
        expires_ns = now_ns() + STALE_NS
        self._pass_events_on()
        self._lend_layer(video, eyes, host_ns, expires_ns)
        self._tell_finding(self._live.snapshot.finding)
        self._send(self._progress(host_ns))

    def release(self, slot: int) -> None:
        self._require_video().release_layer(slot)

    def notice_staleness(self) -> None:
        """Once the frames have stopped, the parent gets one layer that says so."""
        video = self._video
        if video is None or self._stale_at_ns is None or now_ns() <= self._stale_at_ns:
            return
        if video.request.layer_format == "composed":  # there is no frame to draw on
            return
        lent = video.lend_layer(stale=True)
        if lent:
            slot, pictures = lent
            self._draw_layers(video, pictures)
            self._stale_at_ns = None
            warning = events.Alert(kind=WarningKind.STALE, text=STALE)
            self._send(
                events.Layer(
                    slot=slot, frame_host_ns=None, expires_host_ns=None, status_line="", warnings=(warning,)
                )
            )

    def restyle(self, command: commands.SetStyle) -> None:
        changes = {name: value for name, value in vars(command).items() if value is not None and name != "id"}
        captions = changes.pop("captions", self._live.captions)
        for name, value in changes.items():
            if isinstance(value, tuple) and len(value) != 2:
                raise ValueError(f"{name} is two numbers: the lowest and the highest")
        self._live.overlay.style = replace(self._live.overlay.style, **changes)
        self._live.captions = captions

    def _require_video(self) -> SharedVideo:
        if self._video is None:
            raise ValueError("there is no shared memory yet: send open_video first")
        return self._video

    def _record(self, picture: Picture, host_ns: int) -> None:
        missed = self._frames_skipped - self._skips_recorded
        self._skips_recorded = self._frames_skipped
        recorder = self._cart.recorder
        if recorder:
            bgr = to_bgr(picture, self._live.pixel_format, colour_space=self._colour_space)
            recorder.add_frame(bgr, host_ns, missed=missed)

    def _pass_events_on(self) -> None:
        for event in self._live.events:
            if isinstance(event, events.FROM_THE_CART) and not isinstance(event, Cue):  # cues have gone ahead
                self._send(event)

    def _tell_finding(self, finding: CaseFinding) -> None:
        """Send the finding, if it has changed since the parent last heard it."""
        live = self._live
        earlier = [each.state for each in finding.earlier]
        gist = (finding.scan, finding.running, finding.line, finding.reason, finding.coverage, earlier)
        if gist == self._told:
            return
        self._told = gist
        # While a scan runs, `live.finding` would search afresh, and hold this frame up.
        finding = finding.seen_in(live.shown_view) if finding.running else live.finding()
        self._send(case_events.finding_of(live, finding))

    def _lend_layer(self, video: SharedVideo, eyes: Picture, host_ns: int, expires_ns: int) -> None:
        self._stale_at_ns = expires_ns
        lent = video.lend_layer(stale=False)
        if lent is None:
            self._layers_skipped += 1
            return
        slot, pictures = lent
        if video.request.layer_format == "composed":
            for eye, frame, picture in zip(_eyes_of(video), eyes, pictures, strict=True):
                picture[:] = self._live.paint(frame, eye)
        else:
            self._draw_layers(video, pictures)
        warnings = tuple(
            events.Alert(kind=each.kind, text=each) for each in self._live.warnings() if each.kind
        )
        self._send(
            events.Layer(
                slot=slot,
                frame_host_ns=host_ns,
                expires_host_ns=expires_ns,
                status_line=self._live.status_line(),
                warnings=warnings,
            )
        )

    def _draw_layers(self, video: SharedVideo, pictures: Picture) -> None:
        key = video.request.colour_key
        for eye, picture in zip(_eyes_of(video), pictures, strict=True):
            rgba = self._live.layer(video.layer_size, eye)
            if key:
                apply_key(rgba, key, picture)
                rgba = picture
            if video.request.layer_format == "bgra":
                cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA, picture)
            elif not key:
                picture[:] = rgba

    def _progress(self, host_ns: int) -> events.Progress:
        live = self._live
        recorder = self._cart.recorder
        places = case_events.pixels_of(live, [anchor for _, anchor in live.anchored]) if live.anchored else ()
        placed = [
            events.Placed(scan=point.scan, index=point.index, xy_px=place)
            for (point, _), place in zip(live.anchored, places, strict=True)
        ]
        return events.Progress(
            frame_host_ns=host_ns,
            points=live.points,
            unplaced=live.unplaced,
            uncalled=live.uncalled,
            waiting=live.waiting,
            finished=live.finished,
            unrecorded=live.unrecorded,
            recording_error=str(recorder.error) if recorder and recorder.error else None,
            shown_share=live.shown_share,
            placed=tuple(placed),
            beam_px=live.beam_px,
            video_delay_ns=live.video_delay_ns,
            frames_skipped=self._frames_skipped,
            layers_skipped=self._layers_skipped,
            losses=self._cart.losses,
        )


def _eyes_of(video: SharedVideo) -> tuple[Eye | None, ...]:
    return ("left", "right") if video.request.two_frames else (None,)
