"""The least of a host: a background, then one scan with its raw shots, as when a case is recorded."""

from collections import deque
from dataclasses import dataclass, field, replace

from flimcart_firmware.benchmark.taped_cart import LAST_SHOT_NS
from flimcart_firmware.drivers import Now
from flimcart_protocol import codec, messages
from flimcart_protocol.framing import Deframer, Frame


@dataclass
class Received:
    latencies_ms: list[float] = field(default_factory=list)  # from each point's last shot
    frames_searched: int = 0
    beams: int = 0
    calls: int = 0
    trouble: str | None = None
    finished: bool = False


class ScriptedHost:
    """Pure: give `hear` the box's bytes, and send the box what it returns. It shares the box's clock."""

    def __init__(self, now: Now, points: int) -> None:
        self.received = Received()
        self._now = now
        self._points = points
        self._deframer = Deframer()
        self._session = 0
        self._request = 0
        self._alive = False  # it has echoed a token
        self._asking = False  # a command awaits its reply
        self._script: deque[messages.Command] = deque(
            [
                messages.CaptureBackground(),
                messages.StreamWaveforms(every=1),
                messages.StartScan(context="cavity"),
            ]
        )

    def hello(self) -> bytes:
        return self._frame(messages.Hello())

    def hear(self, data: bytes) -> bytes:
        now_ns = self._now()
        received = self.received
        said = b""
        for frame in self._deframer.feed(data):
            message = codec.unpack(frame.payload)
            match message:
                case messages.Welcome():
                    self._session = frame.session
                case messages.Token():
                    said += self._frame(messages.Heartbeat(token=message.token, idle_ms=0))
                    self._alive = True
                case messages.Measurement():
                    received.latencies_ms.append((now_ns - message.device_ns - LAST_SHOT_NS) / 1e6)
                    if message.label is not None:
                        received.calls += 1
                    received.finished = len(received.latencies_ms) >= self._points
                case messages.Beam() if received.latencies_ms:
                    received.frames_searched += 1
                    if message.x is not None:
                        received.beams += 1
                case messages.Reply():
                    self._asking = False
                    received.trouble = message.detail if message.error else None
                case messages.Status(fault=messages.Fault() as fault):
                    received.trouble = f"the fault {fault.cause}"
                case messages.Status(scan=messages.Scan(end=str() as end)):
                    received.trouble = f"the scan's end by {end}"
                case messages.Status(state="ready") if self._script and self._alive and not self._asking:
                    self._request += 1
                    self._asking = True
                    said += self._frame(replace(self._script.popleft(), request=self._request))
            if received.trouble or received.finished:
                received.finished = True
                break
        return said

    def _frame(self, message: messages.Message) -> bytes:
        return Frame(self._session, 0, codec.pack(message)).encode()
