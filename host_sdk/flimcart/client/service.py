"""Service without a shell: a box's health and log, and signed updates. It never takes control of the cart."""

import dataclasses
import hashlib
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar

from flimcart.client.ports.discovery import discover, open_transport
from flimcart.client.ports.transports import Transport
from flimcart.errors import CartAbsent, CartBusy, FlimcartError, LinkLost, Refused
from flimcart_protocol import codec, service
from flimcart_protocol.framing import Deframer, Frame
from flimcart_protocol.messages import CHUNK_BYTES
from flimcart_protocol.service import Done, Health, LogLines, ServiceMessage, UpdateKind

SIGNATURE_BYTES = 64

_REQUEST_BITS = 62
_RESEND_S = 0.5
_BUSY_PATIENCE_S = 2.0  # a program that has just closed still counts for a second
_SLOW_S = 120.0  # for a small board to hash and save a bundle
_TRIAL_S = 900.0  # and to unpack, start and test it

A = TypeVar("A", bound=ServiceMessage)


def signature_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.sig")


def describe_update(path: Path) -> tuple[UpdateKind, int, str]:
    """An update's kind, size in bytes and SHA-256, which are what is signed.

    Raises FlimcartError if it is neither a bundle nor a config, or is empty or too large.
    """
    kinds: dict[str, UpdateKind] = {".gz": "firmware", ".toml": "config"}
    kind = kinds.get(path.suffix.lower())
    if kind is None:
        raise FlimcartError(f"{path}: an update is a bundle (.tar.gz) or a box's config (.toml)")
    size = path.stat().st_size
    most = service.MAX_UPDATE_BYTES[kind]
    if not 0 < size <= most:
        raise FlimcartError(f"{path}: a {kind} update holds 1 byte to {most >> 20} MiB")
    with path.open("rb") as file:
        return kind, size, hashlib.file_digest(file, "sha256").hexdigest()


class Service:
    """The service channel of the cart at `url`, or of the one on USB. Use it in a `with` block.

    It works when `connect` does not: on a box that cannot start, or that speaks another protocol version.
    """

    def __init__(self, url: str | None = None, *, timeout_s: float = 5.0) -> None:
        self._url = url or "usb:"
        self._timeout_s = timeout_s
        self._serial: str | None = None
        self._transport: Transport | None = self._open()
        self._deframer = Deframer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the link."""
        transport = self._transport
        self._transport = None
        if transport:
            with suppress(OSError):
                transport.close()

    def health(self) -> Health:
        """The box's state, and what is wrong with it. Raises CartAbsent or LinkLost if it does not answer."""
        return self._ask(service.AskHealth(), Health)

    def log(self, first: int = 0) -> LogLines:
        """The lines that the box has logged, from number `first` on. The result's `end` is the next."""
        piece = self._ask(service.AskLog(first=first), LogLines)
        whole = piece
        while piece.lines and piece.first + len(piece.lines) < piece.end:
            piece = self._ask(service.AskLog(first=piece.first + len(piece.lines)), LogLines)
            whole = dataclasses.replace(whole, end=piece.end, lines=whole.lines + piece.lines)
        return whole

    def send_update(self, path: str | PathLike[str], sent: Callable[[int], None] = lambda count: None) -> int:
        """Send a bundle or config, with the signature beside it. Returns the number for `await_update`.

        `sent` is called with the size in bytes of each piece that has gone. Raises Refused if the box will
        not take it, as for a wrong signature.
        """
        path = Path(path)
        kind, total_bytes, sha256 = describe_update(path)
        signed = signature_path(path)
        if not signed.is_file() or signed.stat().st_size != SIGNATURE_BYTES:
            raise FlimcartError(
                f"{signed} is missing or is no signature: run `flimcart sign {path} --key KEY`"
            )
        serial = self.health().serial
        self._serial = None if serial == service.UNKNOWN_SERIAL else serial  # to find it again
        begin = service.BeginUpdate(
            kind=kind, total_bytes=total_bytes, sha256=sha256, signature=signed.read_bytes()
        )
        try:
            attempt = self._ask(begin, Done, _SLOW_S).request
            with path.open("rb") as file:
                for offset in range(0, total_bytes, CHUNK_BYTES):
                    data = file.read(CHUNK_BYTES)
                    self._ask(service.UpdatePiece(offset=offset, data=data), Done, _SLOW_S)
                    sent(len(data))
            with suppress(LinkLost):  # it may have restarted before its answer left
                self._ask(service.FinishUpdate(), Done, _SLOW_S)
        except Refused as error:
            raise Refused(error.code, f"{path}: {error}") from None
        return attempt

    def await_update(self, attempt: int) -> Health:
        """Follow the box through its restart. Raises Refused if it went back to what it had."""
        deadline_s = time.monotonic() + _TRIAL_S
        while time.monotonic() < deadline_s:
            time.sleep(_RESEND_S)
            try:
                health = self.health()
            except FlimcartError:  # it is off the bus, or back before the host has set its permissions
                self.close()
                continue
            if health.update is None or health.update.attempt != attempt:
                raise Refused("undone", "the box restarted before it had the whole update: send it again")
            if health.update.outcome == "undone":
                raise Refused("undone", f"the box went back to what it had, because {health.update.detail}")
            if health.update.outcome == "kept":
                return health
        raise LinkLost(f"the box has not come back in {_TRIAL_S / 60:g} minutes: turn it off and on again")

    def _open(self) -> Transport:
        try:
            return open_transport(self._url, self._serial)
        except CartBusy:
            # A program has the bulk interface, and the same cart's serial port may be free.
            port = self._serial_port()
            if port is None:
                raise
            return open_transport(f"serial:{port}")

    def _serial_port(self) -> str | None:
        """The serial port of the one cart that a `usb:` URL names."""
        if not self._url.startswith("usb:"):
            return None
        wanted = self._url.removeprefix("usb:")
        carts = [cart for cart in discover() if not wanted or cart.serial == wanted]
        return carts[0].port if len(carts) == 1 else None

    def _ask(self, request: ServiceMessage, kind: type[A], timeout_s: float | None = None) -> A:
        """Repeat the request until its answer comes. It has a random number, so no stale answer can match."""
        request = dataclasses.replace(request, request=secrets.randbits(_REQUEST_BITS))
        frame = Frame(service.SERVICE_SESSION, 0, codec.pack(request)).encode()
        began_s = time.monotonic()
        resend_at_s = began_s
        try:
            if self._transport is None:
                self._transport = self._open()
            transport = self._transport
            while (now_s := time.monotonic()) - began_s < (timeout_s or self._timeout_s):
                if now_s >= resend_at_s:
                    transport.write(frame)
                    resend_at_s = now_s + _RESEND_S
                answer = self._answer_to(request.request, transport.read())
                if isinstance(answer, Done) and answer.error:
                    if answer.error != "busy" or now_s - began_s > _BUSY_PATIENCE_S:
                        raise Refused(answer.error, answer.detail)
                elif isinstance(answer, kind):
                    return answer
        except OSError as error:
            raise LinkLost(f"the link to {self._url} is down ({error}): check the cable") from error
        raise CartAbsent(
            f"nothing answered at {self._url}: check that flimcartd is running, and that no other "
            "program has this link open. Firmware 0.1.0 does not answer: upgrade it with install.sh"
        )

    def _answer_to(self, request: int, data: bytes) -> ServiceMessage | None:
        """The answer to this request, if these bytes complete it."""
        for frame in self._deframer.feed(data):
            if frame.session == service.SERVICE_SESSION:
                with suppress(codec.BadMessage):
                    answer = codec.unpack(frame.payload, service.ANSWERS)
                    if isinstance(answer, ServiceMessage) and answer.request == request:
                        return answer
        return None
