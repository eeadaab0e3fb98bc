"""Maps the box's clock to the host's."""

from collections import deque

from flimcart.messages import Pong


class DeviceClock:
    """Takes the offset from the quickest of the recent pings, which waited least in any queue."""

    def __init__(self) -> None:
        self._samples: deque[tuple[int, int]] = deque(maxlen=50)
        self._offset_ns: int | None = None

    def update(self, pong: Pong, received_host_ns: int) -> None:
        outward_ns = pong.received_device_ns - pong.host_ns
        back_ns = received_host_ns - pong.sent_device_ns
        self._samples.append((outward_ns + back_ns, (back_ns - outward_ns) // 2))
        self._offset_ns = min(self._samples)[1]

    def host_ns(self, device_ns: int) -> int | None:
        """None until the first ping is answered."""
        return None if self._offset_ns is None else device_ns + self._offset_ns
