"""The blocking client."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar, get_args

import numpy as np

from flimcart.client.case_recording import CaseRecording
from flimcart.client.connection import QUICK_S, SLOW_S, Connection
from flimcart.client.ports.discovery import open_transport
from flimcart.client.share import Share
from flimcart.client.stops import Stops
from flimcart.errors import CartFault, FlimcartError, RecordingError, Refused
from flimcart.recording.identity import Identity
from flimcart.recording.reader import Recording
from flimcart.recording.recorder import Recorder
from flimcart.recording.replay import SCHEME, Replay
from flimcart.stream import known_scans
from flimcart.stream.cues import Cue
from flimcart.stream.device_clock import DeviceClock
from flimcart.stream.events import Event, Losses
from flimcart.stream.placement import Point
from flimcart.video.crop import checked_crop
from flimcart_protocol import messages
from flimcart_protocol.codes import State
from flimcart_protocol.messages import Background, DyeCheck, Scan, Status, Welcome

T = TypeVar("T")

_POINT_WAIT_S = 0.1  # after which `points` looks again at whether the scan has ended
_FIRING_STATES = (State.WARM_UP, State.BACKGROUND, State.SCANNING)


def connect(
    url: str | None = None,
    *,
    case: str | None = None,
    timeout_s: float = 5.0,
    queue_size: int = 4096,
    speed: float | None = None,
) -> "Cart":
    """Take control of a cart, and begin a new case on it. Use the result in a `with` block.

    - `url`: `usb:`, `usb:SERIAL`, `serial:PORT` or `tcp:HOST:PORT`. By default, the one cart on USB. The
      `url` of another program's `Cart.share` gives a cart that can only be watched. `replay:FILE` plays a
      recording, and `replay:` the SDK's sample.
    - `case`: the `status.case` of a case to go on with, on any cart. A new case needs its own background.
    - `timeout_s`: how long to wait for the cart to answer.
    - `queue_size`: how many events may wait for `poll`. Past that, the oldest are dropped and counted.
    - `speed`: of a replay, over real time. `math.inf` is as fast as the program can take it.

    Raises CartAbsent, CartBusy, AccessDenied, NoLibusb, SeveralCarts or VersionMismatch, and RecordingError
    for a recording that cannot be read.
    """
    address = url or "usb:"
    if address.startswith(SCHEME):
        return Cart(address, Replay(address, speed))
    if speed is not None:
        raise FlimcartError(f"{address} is a live cart, and only replay:FILE has a speed")
    return Cart(address, Connection(address, partial(open_transport, address), timeout_s, queue_size, case))


class Cart:
    """A cart under this program's control. `connect` makes one. Any thread may call its methods.

    The lasers stay on only while the application keeps calling `points` or `poll`. A command raises Refused
    if the cart will not carry it out, CartFault if a fault is latched, and LinkLost if the cart does not
    answer.
    """

    def __init__(self, url: str, source: Connection | Replay) -> None:
        self.url = url
        self._source = source
        self._stream = source.stream
        self._recording = CaseRecording(source, self._command) if isinstance(source, Connection) else None
        self._stops = Stops()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any emission, finish any recording, and give up control."""
        self._stops.add()
        try:
            recorder = self.recorder
            if recorder:
                with contextlib.suppress(FlimcartError):
                    self.stop_scan()
                recorder.close()
        finally:
            self._source.close()

    @property
    def info(self) -> Welcome:
        """The cart's description of itself."""
        return self._stream.info

    @property
    def status(self) -> Status:
        """The cart's latest status. It sends one four times a second, and on each change of state."""
        return self._stream.status

    @property
    def clock(self) -> DeviceClock:
        """Maps the box's `device_ns` to `host_ns`."""
        return self._stream.clock

    @property
    def losses(self) -> Losses:
        """The counts of points, events and messages that have not reached this program."""
        return self._stream.losses

    @property
    def connected(self) -> bool:
        """False from a lost link until the cart is found again."""
        return self._source.connected.is_set()

    @property
    def reconnections(self) -> int:
        """How many times the cart has been found again after a lost link."""
        return self._stream.sessions - 1

    @property
    def recording(self) -> Recording | None:
        """The recording that is being replayed, or None for a live cart."""
        return self._source.recording if isinstance(self._source, Replay) else None

    @property
    def recorder(self) -> Recorder | None:
        """The recorder that `record` made, or None if there is none or it has been closed."""
        return self._recording.recorder if self._recording else None

    def wait_connected(self, timeout_s: float | None = None) -> bool:
        """Wait until a lost cart is found again. Returns False if `timeout_s` passes first.

        The SDK keeps looking for the cart, or for one that has taken its place, and the case goes on. If the
        box has restarted, or is another, it needs a new background. Raises LinkLost if the SDK has stopped
        looking.
        """
        return self._source.wait_connected(timeout_s)

    def new_case(self) -> str:
        """Begin the next patient, and return the case's identifier. It needs a background of its own.

        If the last case had a scan, any recording ends, so that two patients never share a file.
        """
        recorder = self.recorder
        status = self.status
        will_be_refused = not self.connected or status.state in _FIRING_STATES
        if recorder and known_scans.has_scan(status.case) and not will_be_refused:
            with contextlib.suppress(RecordingError):  # it has been logged, and stays in `recorder.error`
                recorder.close()
        case = self._command(messages.NewCase()).case
        known_scans.note_start(case)
        return case

    def capture_background(self) -> Background:
        """Measure the probe's own light, which every scan of the case needs. The probe must be in the air.

        It fires the lasers for about two seconds, after any warm-up.
        """
        background = self._fire(messages.CaptureBackground()).background
        return _still_there(background)

    def check(self, dye_ns: float | Sequence[float] = ()) -> DyeCheck:
        """Prove the cart on a dye, as it needs to be before it gives calls. It fires for a few seconds.

        Take a background first, then hold the probe still on the dye. `dye_ns` is the dye's lifetime, or one
        for each channel; by default, what the box's config says. See `passed` and `summary` of the result.
        """
        lifetimes_ns = tuple(map(float, np.atleast_1d(dye_ns)))
        result = self._fire(messages.Check(dye_ns=lifetimes_ns)).check
        return _still_there(result)

    def start_scan(
        self, context: messages.Context = "cavity", *, resume: bool = False, site: str | None = None
    ) -> Scan:
        """Start a scan, and return it when emission begins.

        From then on, call `points` or `poll` at least every 1.5 s, or the cart shuts itself off.

        - `context`: what is scanned: `cavity`, `surface`, `specimen`, or `standard` for a dye.
        - `resume`: carry on with the last scan's context, site, map and adaptation to the patient.
        - `site`: if it is one of `status.sites`, the model uses that anatomical site's healthy tissue.
        """
        if context not in get_args(messages.Context):
            raise FlimcartError(
                f"{context!r} is not a scan's context: use surface, specimen, cavity or standard"
            )
        with self._stops.noting(), self._stream.inbox.attending():
            if self._recording:
                self._recording.prepare_for_scan()
            command = known_scans.start_command(
                self.status.case, context, self._models_name_for(site), resume=bool(resume)
            )
            scan = self._fire(command).scan
        return _still_there(scan)

    def sample(self, target: messages.Target, control_v: Sequence[float], points: int) -> None:
        """Fire the lasers at fixed gains, as for a calibration. `poll` then has the `Waveforms`, as scan 0.

        `target` is `air` or `standard`, `control_v` has each detector's control voltage, and `points` is 1 to
        240.
        """
        self._fire(messages.Sample(target=target, control_v=tuple(map(float, control_v)), points=points))

    def stop_scan(self) -> Scan | None:
        """Stop any emission or warm-up. Returns the latest scan, once its last point has arrived."""
        return self.request_stop()()

    def request_stop(self) -> Callable[[], Scan | None]:
        """Send a stop and return at once, for a thread that must not wait, such as a window's.

        It never raises, and the stop needs nothing more of the caller. If the cart does not confirm it,
        the SDK stops vouching for this program, and the cart shuts itself off.
        Call the result, on any thread, to wait as `stop_scan` does.
        """
        self._stops.add()
        wait_for_reply = self._source.stop()
        return lambda: self._status_of(wait_for_reply()).scan

    def stoppable(self, action: Callable[[], T]) -> Callable[[], T]:
        """Wrap `action` for running on another thread, so that no stop can be overtaken by it.

        If a stop is asked for after this call, any command of `action` that would fire raises Refused.
        """
        return self._stops.bind(action)

    def probe_moved(self) -> None:
        """Pass on the operator's word that the probe is on fresh tissue, so that its UV dose starts from 0.

        After `dose_limit` the cart refuses to fire until this is called, or its video shows the beam
        elsewhere. Call it only when a person has said so, and while the lasers are off.
        """
        self._command(messages.ProbeMoved())

    def reset_fault(self) -> None:
        """Clear a latched fault. Raises CartFault if its cause is still there. No laser comes on."""
        self._command(messages.ResetFault(), SLOW_S)

    def stream_waveforms(self, every: int = 1) -> None:
        """Have `poll` deliver the raw shots of every n-th point, or of none with 0, until the link ends."""
        self._source.deliver_waveforms(every)
        recorder_needs_all = self._recording is not None and self._recording.raw
        self._command(messages.StreamWaveforms(every=1 if recorder_needs_all else every))

    def record(
        self,
        path: str | PathLike[str],
        *,
        overwrite: bool = False,
        raw: bool = True,
        crop: tuple[float, float, float, float] = (0, 0, 1, 1),
        identity: Identity | None = None,
        all_frames: bool = False,
    ) -> Recorder:
        """Save all that happens from now on to `path`. Pass the host's video to the result's `add_frame`.

        - `overwrite`: replace a file that is there.
        - `raw`: save the shots, tables and model. Without them the file replays, but cannot be scored again.
        - `crop`: the edges of the host's video within the cart's, as for `LiveOverlay`.
        - `identity`: who the case is of. It goes into this file alone.
        - `all_frames`: save idle video too, with whatever a withdrawn scope shows.

        Raises RecordingError if the file cannot be made, or a recording is already under way.
        """
        if self._recording is None:
            raise self._not_live("copy its file")
        checked_crop(crop)
        recorder = self._recording.begin(
            Path(path), crop, overwrite=overwrite, raw=raw, all_frames=all_frames
        )
        if identity:
            recorder.identify(identity)
        return recorder

    def share(self, port: int = 0) -> Share:
        """Let other programs on this computer watch, by connecting to the result's `url`. 0 is any free port.

        They get every event but raw shots. None can command the cart, or hold this program up.
        """
        if isinstance(self._source, Replay):
            raise self._not_live("let each program replay it")
        return self._source.share(port)

    def upload_model(self, path: str | PathLike[str]) -> None:
        """Replace the box's model, while it is idle. The box checks the file first."""
        self._upload("model", Path(path))

    def upload_calibration(self, path: str | PathLike[str]) -> None:
        """Replace the box's calibration, while it is idle. The case then needs a new background."""
        self._upload("calibration", Path(path))

    def poll(self, timeout_s: float = 0.0) -> list[Event]:
        """Every event since the last call, in order, waiting up to `timeout_s` for the first."""
        return self._source.take(timeout_s)

    def on_cue(self, listener: Callable[[Cue], object] | None) -> None:
        """Call this with each `Cue` at once, besides queueing it for `poll`. None ends that.

        It runs on the SDK's reading thread, so it must return quickly and give the cart no command.
        """
        self._stream.cue_listener = listener

    def points(self) -> Iterator[Point]:
        """The latest scan's points until it ends, passing over all other events.

        If a fault or a lost link ended it, CartFault or LinkLost follows the last point.
        """
        if isinstance(self._source, Replay):
            self._source.cue_first_scan()
        while True:
            scanning = self._stream.scanning
            events = self._source.take(_POINT_WAIT_S if scanning else 0.0, limit=1)
            if events and isinstance(events[0], Point):
                yield events[0]
            elif not events and not scanning:
                break
        error = self._stream.scan_error
        if error:
            raise error

    def _models_name_for(self, site: str | None) -> str | None:
        """The model's own spelling of a site, if it has it. The operator's text never goes to the box."""
        words = (site or "").casefold().split()
        for name in self.status.sites:
            if name.casefold().split() == words:
                return name
        return None

    def _upload(self, kind: messages.FileKind, path: Path) -> None:
        try:
            with path.open("rb") as file:
                content = file.read(messages.MAX_UPLOAD_BYTES + 1)
        except OSError as error:
            raise FlimcartError(f"{path}: {error.strerror}") from error
        if not 0 < len(content) <= messages.MAX_UPLOAD_BYTES:
            raise FlimcartError(
                f"{path}: a {kind} file holds 1 byte to {messages.MAX_UPLOAD_BYTES >> 20} MiB"
            )
        try:
            for offset in range(0, len(content), messages.CHUNK_BYTES):
                data = content[offset : offset + messages.CHUNK_BYTES]
                self._command(
                    messages.Upload(kind=kind, total_bytes=len(content), offset=offset, data=data), SLOW_S
                )
        except Refused as error:
            raise Refused(error.code, f"{path}: {error.problem}", error.steps) from None

    def _fire(self, command: messages.Command) -> Status:
        """Send a command that fires the lasers, unless a stop has been asked for since it was called."""
        with self._stops.noting() as require_no_stop, self._stream.inbox.attending():
            try:
                reply = self._source.request(command, SLOW_S, require_no_stop)
            except Refused:  # it was withdrawn, and never sent
                raise
            except BaseException:  # such as Ctrl-C: nobody is left to wait for this light
                self.request_stop()
                raise
        return self._status_of(reply)

    def _command(self, command: messages.Command, timeout_s: float = QUICK_S) -> Status:
        return self._status_of(self._source.request(command, timeout_s, lambda: None))

    def _status_of(self, reply: messages.Reply) -> Status:
        """The status after a command. Raises CartFault or Refused if the reply is an error."""
        status = reply.status or self.status
        if reply.error == "fault" and status.fault:
            raise CartFault(status.fault.cause, status.fault.detail)
        if reply.error:
            raise Refused(reply.error, reply.detail, [reply.remedy] if reply.remedy else [])
        return status

    def _not_live(self, instead: str) -> RecordingError:
        return RecordingError(f"{self.url} is already a recording: {instead}")


def _still_there(result: T | None) -> T:
    """The result of a command, taken from the status in its reply. Raises Refused if it has gone.

    A reply that had to be asked for again has the cart's present status, which may have moved on.
    """
    if result is None:
        raise Refused("interrupted", "it was done, but a later command has dropped its result: do it again")
    return result
