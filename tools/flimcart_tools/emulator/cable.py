"""The serial cable between the box and the host, which can be pulled or made noisy."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from flimcart import codec
from flimcart.framing import Deframer
from flimcart.messages import Message
from flimcart_tools.emulator.controllers import Pty


class Cable:
    """Each direction holds one read's worth, so a host that does not read holds up the box's writes.

    `overhear` gets the host's commands: that is how the emulated operator knows when to lift the probe.
    """

    def __init__(self, host_path: Path, seed: int, overhear: Callable[[Message], None]) -> None:
        self.box = Pty()
        self.bit_flips_per_byte = 0.0
        self._host: Pty | None = None
        self._host_path, self._overhear = host_path, overhear
        self._unsent: dict[Pty, bytes] = {}  # by the end that it goes to
        self._deframer = Deframer()
        self._rng = np.random.default_rng(seed)
        self.plug(True)

    def plug(self, plugged: bool) -> None:
        if self._host:
            self._host.close()
            self._host_path.unlink()
        self._host, self._unsent = Pty() if plugged else None, {}
        if self._host:
            self._host_path.symlink_to(self._host.path)

    def readers(self) -> list[Pty]:
        return [source for source, sink in self._directions() if sink not in self._unsent]

    def writers(self) -> list[Pty]:
        return list(self._unsent)

    def carry(self, ready: list[object]) -> None:
        for source, sink in self._directions():
            data = source.read() if source in ready else b""
            if sink is None or not (data or sink in self._unsent):
                continue
            if source is self._host:
                for frame in self._deframer.feed(data):
                    with suppress(codec.BadMessage):
                        self._overhear(codec.unpack(frame.payload))
            data = self._unsent.pop(sink, b"") + self._corrupt(data)
            if rest := data[sink.write(data) :]:
                self._unsent[sink] = rest

    def _directions(self) -> list[tuple[Pty, Pty | None]]:
        return [(self.box, self._host), (self._host, self.box)] if self._host else [(self.box, None)]

    def _corrupt(self, data: bytes) -> bytes:
        if not self.bit_flips_per_byte:
            return data
        flips = (self._rng.random(len(data)) < self.bit_flips_per_byte) << self._rng.integers(
            8, size=len(data)
        )
        return (np.frombuffer(data, np.uint8) ^ flips.astype(np.uint8)).tobytes()
