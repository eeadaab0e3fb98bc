"""What the viewer shows and what its keys do, apart from the window itself."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from flimcart.client.cart import Cart
from flimcart.drawing.captions import AMBER, BLACK, RED, WHITE, Picture, draw_label, draw_status
from flimcart.errors import FlimcartError
from flimcart.live.live_overlay import LiveOverlay
from flimcart.stream.events import Disconnected, Reconnected
from flimcart.video.source import VideoSource
from flimcart_tools.files.video_file import at_720p
from flimcart_tools.theatre.viewer.cart_commands import CartCommands
from flimcart_tools.theatre.viewer.case_files import CaseFiles
from flimcart_tools.theatre.viewer.dialogues import CuttingOut, Dialogue, Marking, Measuring, Outlining, Pixel
from flimcart_tools.theatre.viewer.keys import Action, KeyMap
from flimcart_tools.theatre.viewer.map_controls import MapControls
from flimcart_tools.theatre.viewer.panel import HEIGHT, Panel
from flimcart_tools.theatre.viewer.sounds import Sounds
from flimcart_tools.window import CLOSE, ESCAPE

STALE_VIDEO_S = 0.5
KEY_WAIT_S = 0.04  # the longest that a key, such as the stop, waits for a frame that does not come
NOTICE_S = 12.0
OPACITY_STEP = 0.1

_STAMP_MARGIN = 1 / 72  # of the picture's height
_PROMPT_DOWN = 0.84  # of the picture's height
_PROMPT_SIZE = 1.1  # of the usual lettering

_OF_A_LIVE_CART = {
    Action.NEW_CASE,
    Action.BACKGROUND,
    Action.DYE_CHECK,
    Action.RESUME_SCAN,
    Action.START_OR_STOP,
    Action.RESET_FAULT,
    Action.PROBE_MOVED,
    Action.SCAN_TYPE,
    Action.RECORD,
}
_NOT_FOR_A_WATCHER = _OF_A_LIVE_CART | {Action.START_SCAN, Action.STOP}


class Console:
    """One thread calls it: `next_picture`, then `click` and `press` with what the operator did."""

    def __init__(
        self,
        cart: Cart,
        video: VideoSource,
        live: LiveOverlay,
        files: CaseFiles,
        keys: KeyMap | None = None,
        sounds: Sounds | None = None,
    ) -> None:
        self.full_screen = False
        self.finished = False
        self._cart = cart
        self._video = video
        self._live = live
        self._files = files
        self._keys = keys or KeyMap()
        self._sounds = sounds
        self._commands = CartCommands(cart, files, self._keys, self._say)
        self._maps = MapControls(live, cart.info.channels)
        self._dialogue: Dialogue | None = None
        self._question = ""
        self._notice = ""
        self._notice_s = 0.0  # when it was given
        self._picture: Picture = np.zeros((720, 1280, 3), np.uint8)  # the latest, with all that is drawn
        self._frame = self._picture  # the latest, as it came
        self._frame_ns = 0
        self._frame_taken_s = time.monotonic()
        self._actions = self._usable_actions()
        self._panel = Panel(cart, self._key_list())

    def close(self) -> None:
        self.finished = True
        self._commands.close()
        self._say(self._files.stop_recording())

    @property
    def wants_text(self) -> bool:
        """A mark is being typed, and no key is needed to stop the lasers."""
        return bool(self._dialogue and self._dialogue.takes_text) and not self._commands.may_emit

    def press(self, key: str) -> None:
        """Take a key. Esc and the stop's keys stop the lasers at all times, even in a mark's text."""
        action = Action.QUIT if key == CLOSE else self._keys.action(key)
        pedal_stops = action is Action.START_OR_STOP and self._commands.may_emit
        stops = key == ESCAPE or action is Action.STOP or pedal_stops
        if self._question:
            self._question = ""
            if key.lower() == "y" and not stops:
                self._commands.new_case(has_maps=bool(self._live.scans))
                return
            self._say("The case goes on.")
            if not stops and key != CLOSE:
                return
        if key == ESCAPE:
            if self._dialogue is None:
                self.full_screen = False
            self._dialogue = None
            self._do(Action.STOP)
            if self._live.tracing:
                self._live.end_tracing(keep=False)
        elif self._dialogue and key != CLOSE:
            if stops and self._commands.may_emit:
                self._do(Action.STOP)
            self._follow_dialogue(self._dialogue.type(key))
        elif action:
            self._do(action)

    def click(self, xy_px: Pixel, *, right: bool = True) -> None:
        """Take a click at a pixel of what `next_picture` last gave.

        Only the right button begins a mark, as the left may only be giving the window its focus.
        """
        zoom = 1 if self.full_screen else len(self._frame) / HEIGHT
        x = (xy_px[0] + 0.5) * zoom - 0.5
        y = (xy_px[1] + 0.5) * zoom - 0.5
        view = self._live.tracker.view
        if not (view and 0 <= x < view.size[0] and 0 <= y < view.size[1]):
            return
        if self._dialogue and not isinstance(self._dialogue, Marking):
            self._follow_dialogue(self._dialogue.click((x, y)))
        elif right:
            self._say(self._begin_mark((x, y)))

    def next_picture(self) -> Picture:
        """The newest frame with its map, or a blank one that says why there is none."""
        live = self._live
        frame = self._video.read(KEY_WAIT_S)
        if frame:
            self._files.add_frame(frame, self._video.dropped)
            self._picture = self._stamp(live.compose(frame.bgr, frame.host_ns, captions=not self.full_screen))
            self._frame = frame.bgr
            self._frame_ns = frame.host_ns
            self._frame_taken_s = time.monotonic()
        else:
            live.take_events()
            if time.monotonic() - self._frame_taken_s > STALE_VIDEO_S:
                self._picture = self._stamp(self._without_video())
        self._panel.follow(live.events)
        for event in live.events:
            if isinstance(event, Reconnected):
                self._commands.reconnected()
            elif isinstance(event, Disconnected):
                self._say(f"Disconnected: {event.reason}.")
        if self.full_screen:
            return self._picture
        notice = self._notice if time.monotonic() - self._notice_s < NOTICE_S else ""
        panel = self._panel.draw(
            live.snapshot.finding, self._facts(), notice, " ".join(self._cart.status.notices)
        )
        return np.hstack([at_720p(self._picture), panel])

    def _usable_actions(self) -> dict[Action, Callable[[], str | None]]:
        """What each action that this cart allows does. Each may return a notice for the operator."""
        commands = self._commands
        maps = self._maps
        keys = self._keys
        live = self._live
        actions: dict[Action, Callable[[], str | None]] = {
            Action.NEW_CASE: self._ask_for_new_case,
            Action.BACKGROUND: commands.background,
            Action.DYE_CHECK: commands.dye_check,
            Action.START_SCAN: commands.start_scan,
            Action.RESUME_SCAN: partial(commands.start_scan, resume=True),
            Action.START_OR_STOP: commands.start_or_stop,
            Action.STOP: commands.stop,
            Action.RESET_FAULT: commands.reset_fault,
            Action.PROBE_MOVED: commands.probe_moved,
            Action.SCAN_TYPE: commands.next_context,
            Action.MARK: partial(self._begin_mark, None),
            Action.OUTLINE_CAVITY: lambda: self._begin(Outlining(live)),
            Action.TRACE_RIM: self._toggle_tracing,
            Action.SET_SCALE: lambda: self._begin(Measuring(live)),
            Action.CUT_OUT: self._ask_what_was_cut_out,
            Action.HIDE_MAP: partial(maps.toggle_map, keys.press(Action.HIDE_MAP)),
            Action.OUTLINES_ONLY: maps.toggle_outlines,
            Action.MAP_TYPE: maps.next_map,
            Action.MARGIN: partial(maps.next_margin, keys.press(Action.SET_SCALE)),
            Action.EARLIER_SCANS: maps.toggle_earlier,
            Action.FAINTER: partial(maps.change_opacity, -OPACITY_STEP),
            Action.STRONGER: partial(maps.change_opacity, OPACITY_STEP),
            Action.COLOURS: maps.next_palette,
            Action.MUTE: self._toggle_sound,
            Action.SNAPSHOT: lambda: commands.in_background(partial(self._files.snapshot, self._picture)),
            Action.RECORD: partial(commands.in_background, self._files.toggle_recording),
            Action.FULL_SCREEN: self._toggle_full_screen,
            Action.QUIT: self._quit,
        }
        unusable: set[Action] = set()
        if self._cart.recording:
            unusable = _OF_A_LIVE_CART
        elif self._cart.info.read_only:
            unusable = _NOT_FOR_A_WATCHER
        return {action: do for action, do in actions.items() if action not in unusable}

    def _key_list(self) -> list[tuple[str, str]]:
        names = {action: action.replace("_", " ") for action in self._actions}
        if self._cart.recording:
            names[Action.START_SCAN] = "next scan"
        listed = []
        for action, name in names.items():
            key = self._keys.key_for(action)
            if key:
                listed.append((key, name))
        return listed

    def _do(self, action: Action) -> None:
        if action not in self._actions:
            return
        notice = self._actions[action]()
        if notice:
            self._say(notice)

    def _without_video(self) -> Picture:
        """A live view shows nothing stale. A replay keeps its last frame, so that its maps can be studied."""
        cart = self._cart
        live = self._live
        if cart.recording:
            live.redraw()
            return live.paint(self._frame)
        picture = np.zeros_like(self._frame)
        warning = f"NO VIDEO from {self._video.name}"
        emitting = cart.connected and cart.status.emitting
        draw_status(
            picture, live.status_line(), warning=warning, simulated=cart.status.simulated, emitting=emitting
        )
        return picture

    def _stamp(self, picture: Picture) -> Picture:
        """Draw the viewer's own things on the picture: the recording's state, any clicks, and a prompt."""
        height, width = picture.shape[:2]
        corner = (width - _STAMP_MARGIN * height, height - _STAMP_MARGIN * height)
        recorder = self._files.recorder
        if self._cart.recording:
            draw_label(picture, "REPLAY", corner, (1, 1), BLACK, WHITE)
        elif recorder and recorder.error:
            draw_label(
                picture, f"RECORDING FAILED: {self._keys.press(Action.RECORD)}", corner, (1, 1), BLACK, AMBER
            )
        elif recorder:
            draw_label(picture, f"REC {recorder.bytes_written / 1e6:.0f} MB", corner, (1, 1), WHITE, RED)
        if self._dialogue:
            self._dialogue.draw(picture)
        prompt = self._prompt()
        if prompt:
            draw_label(
                picture, prompt, (width / 2, _PROMPT_DOWN * height), (0.5, 1), BLACK, WHITE, _PROMPT_SIZE
            )
        return picture

    def _prompt(self) -> str:
        if self._question:
            return self._question
        if self._dialogue:
            return self._dialogue.prompt
        if self._live.tracing:
            return f"Follow the cavity's rim with the beam, then {self._keys.press(Action.TRACE_RIM)}."
        # In full screen there is no panel, and the operator must still hear from the cart.
        return " ".join(self._cart.status.notices) if self.full_screen else ""

    def _facts(self) -> list[str]:
        def ms(delay_ns: int | None) -> str:
            return "unknown" if delay_ns is None else f"{delay_ns / 1e6:.0f} ms"

        status = self._cart.status
        facts = [
            f"map: {self._maps.map_name}   next: {self._commands.context}",
            f"background: {'taken' if status.background else 'none'}   frames skipped: {self._video.dropped}",
            f"delay: cart {ms(status.video_delay_ns)}, host {ms(self._live.video_delay_ns)}",
        ]
        if status.counters.frames_damaged or self._video.damaged:
            facts.append(f"damaged frames: cart {status.counters.frames_damaged}, host {self._video.damaged}")
        if self._sounds and (self._sounds.trouble or self._sounds.muted):
            facts.append(self._sounds.trouble or "tissue sounds muted")
        return facts

    def _say(self, notice: str) -> None:
        self._notice = notice
        self._notice_s = time.monotonic()
        if notice:
            print(notice, flush=True)

    def _ask_for_new_case(self) -> str:
        if self._live.unrecorded:
            self._question = "This case's maps and marks are not all recorded. Press y to discard them."
        else:
            self._commands.new_case(has_maps=bool(self._live.scans))
        return self._question

    def _ask_what_was_cut_out(self) -> str:
        dialogue = CuttingOut(self._live)
        if dialogue.done:
            return "No region awaits your word. One of a cavity is settled by a rescan."
        return self._begin(dialogue)

    def _begin(self, dialogue: Dialogue) -> str:
        self._dialogue = dialogue
        instruction, _, _keys_help = dialogue.prompt.partition("   ")
        return instruction

    def _begin_mark(self, xy_px: Pixel | None) -> str:
        marking = Marking(self._live, xy_px, self._frame_ns)
        self._dialogue = marking
        return marking.refusal or "Type the mark's text."

    def _follow_dialogue(self, notice: str) -> None:
        if self._dialogue and self._dialogue.done:
            self._dialogue = None
        if notice:
            self._say(notice)

    def _toggle_tracing(self) -> str:
        try:
            if self._live.tracing:
                self._live.end_tracing()
                return "Cavity outlined."
            self._live.begin_tracing()
        except FlimcartError as error:
            return f"Not traced: {self._keys.worded(error)}."
        return self._prompt()

    def _toggle_sound(self) -> str:
        if self._sounds is None or self._sounds.trouble:
            return "There is no sound."
        self._sounds.muted = not self._sounds.muted
        return "Only the lasers and faults are heard." if self._sounds.muted else "All sounds are on."

    def _toggle_full_screen(self) -> None:
        self.full_screen = not self.full_screen

    def _quit(self) -> None:
        self.finished = True
