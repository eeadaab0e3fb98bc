"""Answers the service channel, on a thread of its own: so also while the box starts, or cannot."""

import logging
import queue
import time
from contextlib import suppress

from flimcart_firmware.link.host_port import HostPort
from flimcart_firmware.link.host_session import Refusal, turn_away
from flimcart_firmware.service.condition import Condition
from flimcart_firmware.service.health import describe_health
from flimcart_firmware.service.logbook import Logbook
from flimcart_firmware.service.updates.installation import Installation
from flimcart_firmware.service.updates.transfer import Transfer
from flimcart_kernel import InputError
from flimcart_protocol import codec, service
from flimcart_protocol.framing import Frame
from flimcart_protocol.messages import Hello, Message

_WAITING = 16
_DETAIL_CHARACTERS = 4000
_IN_USE_S = 1.0  # after a controlling host's last frame. By then the lasers are off

log = logging.getLogger(__name__)


class Desk:
    def __init__(
        self, serial: str, condition: Condition, logbook: Logbook, installation: Installation | None
    ) -> None:
        self.transfer = Transfer(installation, serial)
        self._serial = serial
        self._condition = condition
        self._logbook = logbook
        self._installation = installation
        self._waiting: queue.Queue[tuple[HostPort, Frame]] = queue.Queue(_WAITING)
        self._in_use_until_s = 0.0

    def divert(self, port: HostPort, frame: Frame) -> bool:
        """Sees each frame on its port's thread. True for one that the processing loop must not get."""
        self._condition.host_heard = True
        if frame.session == service.SERVICE_SESSION:
            with suppress(queue.Full):  # the host asks again
                self._waiting.put_nowait((port, frame))
            return True
        problem = self._condition.problem
        if problem:
            with suppress(codec.BadMessage):
                hello = codec.unpack(frame.payload)
                if isinstance(hello, Hello):
                    detail = f"the box is out of service: {problem[:_DETAIL_CHARACTERS]}"
                    turn_away(port, hello.request, Refusal("out_of_service", detail))
            return True
        self._in_use_until_s = time.monotonic() + _IN_USE_S
        return False

    def run(self) -> None:
        while True:
            self.serve_one()

    def serve_one(self) -> None:
        port, frame = self._waiting.get()
        try:
            request = codec.unpack(frame.payload, service.REQUESTS)
        except codec.BadMessage as error:
            _send(port, service.Done(request=error.request or 0, error="bad_request", detail=str(error)))
            return
        assert isinstance(request, service.ServiceMessage)
        try:
            _send(port, self._answer(request))
        except Exception as error:  # this thread is the last way in, so nothing may end it
            refused = isinstance(error, InputError | OSError)
            log.warning("%s failed: %s", codec.type_name(type(request)), error, exc_info=not refused)
            detail = str(error)[:_DETAIL_CHARACTERS]
            _send(port, service.Done(request=request.request, error="refused", detail=detail))

    def _answer(self, request: service.ServiceMessage) -> Message:
        match request:
            case service.AskHealth():
                return describe_health(request.request, self._serial, self._condition, self._installation)
            case service.AskLog():
                first, end, lines = self._logbook.read(request.first)
                return service.LogLines(request=request.request, first=first, end=end, lines=lines)
            case _ if time.monotonic() < self._in_use_until_s:
                detail = "a program controls this cart: close it, then update"
                return service.Done(request=request.request, error="busy", detail=detail)
            case service.BeginUpdate():
                self.transfer.begin(request)
            case service.UpdatePiece():
                self.transfer.add(request)
            case service.FinishUpdate():
                self.transfer.finish()
                log.info("an update has arrived")
                self._condition.restart.set()
        return service.Done(request=request.request)


def _send(port: HostPort, answer: Message) -> None:
    port.send(Frame(service.SERVICE_SESSION, 0, codec.pack(answer)))
