"""A loopback server that sends each client the newest messages, and acts on nothing that it is sent."""

import os
import select
import socket
import threading
from contextlib import suppress
from typing import Self

from flimcart_kernel import InputError

MAX_CLIENTS = 16

_TICK_S = 0.05
_STUCK_S = 10.0  # a client that takes no message for this long is dropped
_PARTING_S = 2.0  # for a client to take the last messages
_READ_BYTES = 1 << 16


class Server:
    """A slow client misses pictures, and slows neither the bridge nor another client."""

    def __init__(self, port: int) -> None:
        try:
            self._listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise InputError(f"cannot serve on port {port} ({reason}): choose another with --port") from error
        self.port: int = self._listener.getsockname()[1]
        self._changed = threading.Condition()
        self._newest = b""
        self._closing = False
        self._clients: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Clients first get what was last published."""
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._acceptor.join()
        for client in self._clients:
            client.join(_PARTING_S)

    @property
    def clients(self) -> int:
        return sum(client.is_alive() for client in self._clients)

    def publish(self, messages: bytes) -> None:
        """Send these to every client, in place of any that it has not begun to receive."""
        with self._changed:
            self._newest = messages
            self._changed.notify_all()

    def _accept(self) -> None:
        with self._listener:
            while not self._closing:
                if _is_readable(self._listener, _TICK_S):
                    with suppress(OSError):
                        self._welcome(self._listener.accept()[0])

    def _welcome(self, connection: socket.socket) -> None:
        if self.clients >= MAX_CLIENTS:
            connection.close()
            return
        client = threading.Thread(target=self._serve, args=(connection, self._newest), daemon=True)
        client.start()
        alive = [each for each in self._clients if each.is_alive()]
        self._clients = [*alive, client]

    def _serve(self, connection: socket.socket, sent: bytes) -> None:
        """One client's thread. What was published before it came counts as `sent`, since it may be old."""
        with connection, suppress(OSError):
            connection.settimeout(_STUCK_S)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while True:
                with self._changed:
                    if self._newest is sent and not self._closing:
                        self._changed.wait(_TICK_S)
                    newest = self._newest
                    closing = self._closing
                if newest is not sent:
                    connection.sendall(newest)
                    sent = newest
                has_left = _is_readable(connection, 0) and not connection.recv(_READ_BYTES)
                if has_left or closing:
                    return


def _is_readable(connection: socket.socket, timeout_s: float) -> bool:
    readable, _, _ = select.select([connection], [], [], timeout_s)
    return bool(readable)
