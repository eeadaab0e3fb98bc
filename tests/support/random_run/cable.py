"""The cable between the SDK and the box, which can lose, damage, repeat and reorder frames."""

import msgpack

import flimcart
from flimcart_protocol.framing import Deframer
from support.random_run.world import MS

TROUBLES = ("unplugged", "silent_host", "noisy_line")


class Cable:
    """The SDK's transport. `overhear` is given each message that the box gets or sends, and its session."""

    def __init__(self, world, threads, random, overhear):
        self.port = None  # the box's, while it runs
        self._world = world
        self._threads = threads
        self._random = random
        self._overhear = overhear
        self._to_host = []
        self._held = []  # frames that come late, each with when and where

    def open(self, *_):
        if not self._plugged:
            raise flimcart.CartAbsent("no cart")
        self._to_host = []
        return self

    def write(self, frame):
        self._require_plugged()
        if "silent_host" not in self._world.troubles or b"heartbeat" not in frame:
            self._carry(frame, self._reach_box)

    def read(self):
        self._threads.wait(lambda: self._to_host, 0.05)
        self._require_plugged()
        data = b"".join(self._to_host)
        self._to_host = []
        return data

    def close(self):
        pass

    def after_pass(self):
        while batch := self.port.next_batch():
            for frame in batch:
                self._listen_in(frame)
                self._carry(frame, self._reach_host)
        held = self._held
        self._held = []
        for due_ns, arrive, frame in held:
            if due_ns <= self._world.now_ns:
                arrive(frame)
            else:
                self._held.append((due_ns, arrive, frame))

    def _carry(self, frame, arrive):
        luck = self._random.random() if "noisy_line" in self._world.troubles else 1
        if luck < 0.1:
            return
        if luck < 0.2:
            arrive(frame[:8] + frame[9:])
        elif luck < 0.35:
            self._held.append((self._world.now_ns + self._random.randrange(300 * MS), arrive, frame))
            if luck < 0.25:  # the late one is then a repeat
                arrive(frame)
        else:
            arrive(frame)

    def _reach_box(self, frame):
        if self._plugged:
            self._listen_in(frame)
            self.port.feed(frame)

    def _reach_host(self, frame):
        if self._plugged:
            self._to_host.append(frame)

    def _listen_in(self, data):
        for frame in Deframer().feed(data):
            self._overhear(msgpack.unpackb(frame.payload), frame.session)

    @property
    def _plugged(self):
        return self.port and "unplugged" not in self._world.troubles

    def _require_plugged(self):
        if not self._plugged:
            raise ConnectionResetError("unplugged")
