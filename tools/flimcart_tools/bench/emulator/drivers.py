"""The firmware's drivers for emulated hardware, registered by entry point as an integrator's would be.

They load inside `flimcartd`, so they import none of the emulator's physics.
"""

import select
import socket
import struct
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flimcart_firmware import drivers
from flimcart_firmware.drivers import Now, Section, Shots, Switches, VideoFrame
from flimcart_firmware.drivers.cobolt import Cobolt06Mld
from flimcart_firmware.drivers.teem import TeemMlc
from flimcart_kernel import SHOTS_PER_POINT, Sampling
from flimcart_tools.bench.emulator import wiring

_USUAL_WAIT_S = 0.01
_SMALL_PACKET_BYTES = 256
_STAMP_BYTES = 8
_COUNT_BYTES = 2


class ClockConfig(Section):
    origin_ns: int
    drift_ppm: float


class WireConfig(Section):
    socket: str


class GainConfig(WireConfig):
    channels: int


class DigitizerConfig(GainConfig):
    simulated: bool  # False while it replays a real scan
    shot_rate_hz: float
    sample_ns: float
    record_samples: int
    volts_per_count: float
    clip_low_count: int
    clip_high_count: int


class CameraConfig(WireConfig, ClockConfig):
    pass


class Clock(drivers.Clock):
    Config = ClockConfig
    simulated = True

    def __init__(self, config: ClockConfig, now: Now) -> None:
        self._clock = wiring.BoxClock(config.origin_ns, config.drift_ppm)
        self._origin_ns = config.origin_ns
        self._drifts = bool(config.drift_ppm)

    def now_ns(self) -> int:
        now_ns = time.monotonic_ns()
        return self._clock.device_ns(now_ns) if self._drifts else now_ns - self._origin_ns


class _Wired(drivers.Driver):
    simulated = True

    def __init__(self, config: WireConfig, now: Now) -> None:
        self._wire = wiring.plug(config.socket)
        self._packet = bytearray(_SMALL_PACKET_BYTES)

    def close(self) -> None:
        self._wire.close()

    def _receive(self) -> int:
        """The size of the packet now in the buffer, or 0 if the wire's own time-out passes."""
        try:
            size = self._wire.recv_into(self._packet)
        except BlockingIOError:
            return 0
        except ConnectionResetError:
            size = 0
        if not size:
            raise SystemExit  # the emulator is this box's power supply
        return size


class Digitizer(_Wired, drivers.Digitizer):
    Config = DigitizerConfig

    def __init__(self, config: DigitizerConfig, now: Now) -> None:
        super().__init__(config, now)
        self.channels = config.channels
        self.shot_rate_hz = config.shot_rate_hz
        self.simulated = config.simulated
        # The socket's own time-out is coarse, but makes the usual wait one system call with no timer to set.
        waiting = struct.pack("ll", 0, round(_USUAL_WAIT_S * 1e6))
        self._wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, waiting)
        self.sampling = Sampling(
            **config.model_dump(exclude={"socket", "channels", "simulated", "shot_rate_hz"})
        )
        # Nearly every packet has four shots and no overrun, so the views of such a one are made only once.
        self._usual_header = wiring.SHOTS_HEADER.pack(SHOTS_PER_POINT, 0)
        shot_bytes = _STAMP_BYTES + _COUNT_BYTES * config.channels * config.record_samples
        self._usual_size = len(self._usual_header) + SHOTS_PER_POINT * shot_bytes
        self._packet = bytearray(self._usual_header + bytes(self._usual_size + _SMALL_PACKET_BYTES))
        self._usual = self._shots(self._usual_size)

    def read(self, timeout_s: float) -> Shots | None:
        if timeout_s < _USUAL_WAIT_S and not select.select([self._wire], [], [], timeout_s)[0]:
            return None
        # A short wait is over when the socket's own time-out passes, with no look at the clock.
        deadline_s = time.monotonic() + timeout_s if timeout_s > 2 * _USUAL_WAIT_S else 0.0
        while not (size := self._receive()):
            if time.monotonic() >= deadline_s:
                return None
        if size == self._usual_size and self._packet.startswith(self._usual_header):
            return self._usual
        return self._shots(size)

    def _shots(self, size: int) -> Shots:
        """Views of the buffer, which the next packet overwrites, as a DMA transfer would."""
        packet = self._packet
        shots, overruns = wiring.SHOTS_HEADER.unpack_from(packet)
        stamps_at = wiring.SHOTS_HEADER.size
        counts_at = stamps_at + _STAMP_BYTES * shots
        shape = (self.channels, shots, self.sampling.record_samples)
        counts: NDArray[np.int16] = np.ndarray(shape, np.int16, packet, counts_at)
        replayed = packet[counts_at + counts.nbytes : size]
        control_v = struct.unpack(f"<{self.channels}d", replayed) if replayed else None
        return Shots(np.ndarray(shots, np.int64, packet, stamps_at), counts, overruns, control_v)


class GainDac(_Wired, drivers.GainDac):
    Config = GainConfig
    settle_s = 0.0014

    def __init__(self, config: GainConfig, now: Now) -> None:
        super().__init__(config, now)
        self.channels = config.channels

    def set(self, control_v: Sequence[float]) -> tuple[float, ...]:
        self._wire.send(wiring.pack_gains(time.monotonic_ns(), control_v), socket.MSG_DONTWAIT)
        return tuple(control_v)


class Gate(_Wired, drivers.Gate):
    Config = WireConfig

    def __init__(self, config: WireConfig, now: Now) -> None:
        super().__init__(config, now)
        self._levels = (False, False, False)
        self._changed = select.poll()
        self._changed.register(self._wire, select.POLLIN)
        self._switches = Switches(*wiring.SWITCHES.unpack(self._wire.recv(wiring.SWITCHES.size)))

    def toggle(self) -> None:
        self._drive(toggled=True)

    def enable(self, *, uv: bool, aiming: bool, lamp: bool) -> None:
        if (uv, aiming, lamp) != self._levels:
            self._levels = uv, aiming, lamp
            self._drive(toggled=False)

    def switches(self) -> Switches:
        while self._changed.poll(0) and self._receive():
            self._switches = Switches(*wiring.SWITCHES.unpack_from(self._packet))
        return self._switches

    def _drive(self, *, toggled: bool) -> None:
        self._wire.send(
            wiring.GATE_LINES.pack(time.monotonic_ns(), toggled, *self._levels), socket.MSG_DONTWAIT
        )


class UvLaser(TeemMlc):
    """The real driver, marked as simulated since its controller is."""

    simulated = True


class AimingLaser(Cobolt06Mld):
    simulated = True


class Camera(drivers.Camera):
    Config = CameraConfig
    simulated = True

    def __init__(self, config: CameraConfig, now: Now) -> None:
        self._clock = wiring.BoxClock(config.origin_ns, config.drift_ppm)
        self._wire = wiring.plug(config.socket, socket.SOCK_STREAM)
        self._ring = wiring.FrameRing(self._wire)

    def read(self) -> VideoFrame:
        arrival_ns, frame, dropped = self._ring.receive()
        return VideoFrame(self._clock.device_ns(arrival_ns), frame, dropped)

    def close(self) -> None:
        self._wire.close()
