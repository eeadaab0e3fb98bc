"""Carries out a parent's commands.

The thread that reads the lines obeys a stop itself, and hands every other command on: those for the cart to
a thread that may wait for it, and those for the picture to the thread that calls `step`.

The cart's events are taken only when the parent sends a frame or a poll. So a parent that hangs looks to the
cart just like a Python program that has hung, and the cart shuts itself off.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from flimcart.client.cart import Cart
from flimcart.clock import now_ns
from flimcart.errors import CartFault, FlimcartError, LinkLost, Refused
from flimcart.live.live_overlay import LiveOverlay
from flimcart.recording.identity import Identity
from flimcart.recording.recorder import Recorder
from flimcart.serve import case_events, commands, events
from flimcart.serve.screen import Screen
from flimcart.video.colour_space import ColourSpace

MAX_WAITING = 256  # commands, of each of the two kinds
SILENCE_NS = 1_800_000_000  # just past the cart's own limit, which does not run while a start is awaited

_STEP_S = 0.05


class Server:
    """`failure` is a fault of the server's own, after which it must end."""

    def __init__(
        self, cart: Cart, live: LiveOverlay, colour_space: ColourSpace, send: Callable[[object], None]
    ) -> None:
        self.failure: BaseException | None = None
        self._cart = cart
        self._live = live
        self._send = send
        self._screen = Screen(cart, live, colour_space, send)
        self._commander = ThreadPoolExecutor(1)
        self._stop_waiter = ThreadPoolExecutor(1)
        self._for_cart: deque[commands.Command] = deque()  # waiting, or under way
        self._for_picture: deque[tuple[commands.Command, int]] = deque()  # each with its time of arrival
        self._arrived = threading.Condition()
        self._heard_ns = now_ns()
        self._stopped_for_silence_ns = 0
        self._crop = (0.0, 0.0, 1.0, 1.0)
        cart.on_cue(send)

    def hear(self, line: bytes) -> None:
        """Take a line from the parent. It never waits, since the next line may be a stop."""
        self._heard_ns = now_ns()
        try:
            command = commands.parse(line)
        except commands.BadLine as error:
            self._send(events.Reply(id=error.id, error="bad_command", detail=str(error)))
            return
        if isinstance(command, commands.Stop):
            self._stop_waiter.submit(self._carry_out, command, self._cart.request_stop())
        elif max(len(self._for_cart), len(self._for_picture)) >= MAX_WAITING:
            detail = f"{MAX_WAITING} commands are waiting: wait for their replies"
            self._send(events.Reply(id=command.id, error="busy", detail=detail))
            if isinstance(command, commands.Frame):
                self._send(events.FrameDone(slot=command.slot, skipped="busy"))
        elif isinstance(command, commands.FOR_THE_CART):
            self._for_cart.append(command)
            work = self._cart.stoppable(partial(self._command_cart, command))
            self._commander.submit(self._carry_out, command, work)
        else:
            with self._arrived:
                self._for_picture.append((command, self._heard_ns))
                self._arrived.notify_all()

    def step(self) -> None:
        """Carry out one command for the picture, or wait a moment for one."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._for_picture, _STEP_S)
            waiting = self._for_picture.popleft() if self._for_picture else None
        if waiting:
            command, arrived_ns = waiting
            self._carry_out(command, partial(self._command_picture, command, arrived_ns))
        self._screen.notice_staleness()
        self._stop_if_parent_is_silent()

    def close(self) -> None:
        try:
            self._cart.close()  # which ends the wait of any command
        finally:
            self._commander.shutdown()
            self._stop_waiter.shutdown()
            self._screen.close()

    def _stop_if_parent_is_silent(self) -> None:
        heard_ns = self._heard_ns
        if now_ns() - heard_ns < SILENCE_NS or heard_ns == self._stopped_for_silence_ns:
            return
        about_to_fire = any(isinstance(each, commands.FIRING) for each in tuple(self._for_cart))
        if self._cart.status.emitting or about_to_fire:
            self._stopped_for_silence_ns = heard_ns
            if not (self._cart.recording or self._cart.info.read_only):
                self._cart.request_stop()

    def _carry_out(self, command: commands.Command, work: Callable[[], object]) -> None:
        """Do a command's work, and send its reply."""
        try:
            work()
        except FlimcartError as error:
            reply = events.Reply(
                id=command.id, error=_code_of(error), detail=error.problem, remedy=error.steps
            )
        except ValueError as error:
            reply = events.Reply(id=command.id, error="bad_command", detail=str(error))
        except Exception as error:
            self._cart.request_stop()
            self.failure = error
            return
        else:
            if isinstance(command, commands.UNANSWERED):
                return
            reply = events.Reply(id=command.id, status=self._cart.status)
        self._send(reply)

    def _command_cart(self, command: commands.Command) -> None:
        cart = self._cart
        try:
            match command:
                case commands.CaptureBackground():
                    cart.capture_background()
                case commands.Check():
                    cart.check(command.dye_ns)
                case commands.StartScan():
                    cart.start_scan(command.context, resume=command.resume, site=command.site)
                case commands.ProbeMoved():
                    cart.probe_moved()
                case commands.ResetFault():
                    cart.reset_fault()
                case commands.NewCase():
                    cart.new_case()
                case commands.Record():
                    cart.record(command.path, raw=command.raw, crop=self._crop, all_frames=command.all_frames)
                case commands.Identify():
                    fields = {name: text for name, text in vars(command).items() if name != "id"}
                    self._recorder().identify(Identity(**fields))
                case commands.StopRecording():
                    self._recorder().close()
        finally:
            self._for_cart.popleft()

    def _recorder(self) -> Recorder:
        recorder = self._cart.recorder
        if recorder is None:
            raise ValueError("nothing is being recorded: send record first")
        return recorder

    def _command_picture(self, command: commands.Command, arrived_ns: int) -> None:
        screen = self._screen
        live = self._live
        match command:
            case commands.OpenVideo():
                screen.open(command)
            case commands.Frame():
                host_ns = arrived_ns if command.host_ns is None else command.host_ns
                screen.show(command, host_ns, skip="overtaken" if self._newer_frame_waits() else None)
            case commands.Poll():
                screen.poll()
            case commands.Release():
                screen.release(command.slot)
            case commands.SetStyle():
                screen.restyle(command)
            case commands.SetCrop():
                crop = (command.left, command.top, command.right, command.bottom)
                live.crop = crop
                self._crop = crop
            case commands.Mark():
                live.mark(command.text, None if command.xy_px is None else _pair(command.xy_px))
                self._send(case_events.case_of(live, command.id))
            case commands.OutlineCavity():
                live.outline_cavity(None if command.xy_px is None else list(map(_pair, command.xy_px)))
            case commands.BeginTracing():
                live.begin_tracing()
            case commands.EndTracing():
                live.end_tracing(keep=command.keep)
            case commands.DeclareCutOut():
                live.declare_cut_out(command.scan, command.region)
            case commands.SetScale():
                live.set_scale(command.mm_per_px, None if command.xy_px is None else [_pair(command.xy_px)])
            case commands.MeasureScale():
                live.measure_scale(_pair(command.a_px), _pair(command.b_px), command.mm)
            case commands.Describe():
                self._send(case_events.case_of(live, command.id))
                self._send(case_events.finding_of(live, live.finding()))

    def _newer_frame_waits(self) -> bool:
        """Whether another frame waits, with no command before it that depends on this one, as a mark does."""
        with self._arrived:
            for command, _ in self._for_picture:
                if not isinstance(command, commands.Release | commands.Poll):
                    return isinstance(command, commands.Frame)
        return False


def _code_of(error: FlimcartError) -> str:
    if isinstance(error, Refused):
        return error.code
    if isinstance(error, CartFault):
        return "fault"
    return "link_lost" if isinstance(error, LinkLost) else "failed"


def _pair(xy_px: tuple[float, ...]) -> tuple[float, float]:
    if len(xy_px) != 2:
        raise ValueError("a pixel is two numbers: x and y")
    return xy_px[0], xy_px[1]
