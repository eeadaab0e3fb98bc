"""A cable from the real SDK to a box on a fake clock."""

import msgpack

from flimcart_protocol.framing import Deframer


class Wire:
    """A transport to one of the box's ports.

    `to_box` and `to_host` are given each message, as a map, with its frame. They return what arrives.
    """

    def __init__(self, scheduler, port):
        self.port = port
        self.plugged = True
        self.to_box = lambda message, frame: [frame]
        self.to_host = lambda message, frame: [frame]
        self._scheduler = scheduler
        self._arrived = []

    def open(self, *_):
        self._require_plugged()
        return self

    def write(self, data):
        self._require_plugged()
        for frame in self.to_box(message_in(data), data):
            self.port.feed(frame)

    def read(self):
        self._scheduler.wait(self._has_data, 0.05)
        self._require_plugged()
        data = b"".join(self._arrived)
        self._arrived = []
        return data

    def close(self):
        pass

    def _has_data(self):
        for frame in self.port.next_batch():
            self._arrived += self.to_host(message_in(frame), frame)
        return self._arrived

    def _require_plugged(self):
        if not self.plugged:
            raise ConnectionResetError("unplugged")


def message_in(frame):
    return msgpack.unpackb(Deframer().feed(frame)[0].payload)
