"""The firmware's drivers for emulated hardware, registered by entry point as an integrator's would be.

They load inside `flimcartd`, so they import none of the emulator's physics.
"""

import select
import socket
import struct
import time
from collections.abc import Sequence

import numpy as np

from flimcart_firmware import drivers
from flimcart_firmware.drivers import Now, Section, Shots, Switches, VideoFrame
from flimcart_firmware.drivers.cobolt import Cobolt06Mld
from flimcart_firmware.drivers.teem import TeemMlc
from flimcart_kernel import Sampling
from flimcart_tools.emulator import wiring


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

    def now_ns(self) -> int:
        return self._clock.device_ns(time.monotonic_ns())


class _Wired(drivers.Driver):
    simulated = True

    def __init__(self, config: WireConfig, now: Now) -> None:
        self._wire = wiring.plug(config.socket)

    def close(self) -> None:
        self._wire.close()

    def _receive(self, timeout_s: float) -> bytes | None:
        if not select.select([self._wire], [], [], timeout_s)[0]:
            return None
        try:
            packet = self._wire.recv(wiring.MAX_PACKET_BYTES)
        except ConnectionResetError:
            packet = b""
        if not packet:
            raise SystemExit  # the emulator is this box's power supply
        return packet


class Digitizer(_Wired, drivers.Digitizer):
    Config = DigitizerConfig

    def __init__(self, config: DigitizerConfig, now: Now) -> None:
        super().__init__(config, now)
        self.channels, self.shot_rate_hz = config.channels, config.shot_rate_hz
        self.simulated = config.simulated
        self.sampling = Sampling(
            **config.model_dump(exclude={"socket", "channels", "simulated", "shot_rate_hz"})
        )

    def read(self, timeout_s: float) -> Shots | None:
        if (packet := self._receive(timeout_s)) is None:
            return None
        shots, overruns = wiring.SHOTS_HEADER.unpack_from(packet)
        device_ns = np.frombuffer(packet, np.int64, shots, wiring.SHOTS_HEADER.size)
        start, samples = wiring.SHOTS_HEADER.size + device_ns.nbytes, self.sampling.record_samples
        counts = np.frombuffer(packet, np.int16, self.channels * shots * samples, start)
        control_v = tuple(np.frombuffer(packet[start + counts.nbytes :]).tolist())
        return Shots(device_ns, counts.reshape(self.channels, shots, samples), overruns, control_v or None)


class GainDac(_Wired, drivers.GainDac):
    Config = GainConfig
    settle_s = 0.0014

    def __init__(self, config: GainConfig, now: Now) -> None:
        super().__init__(config, now)
        self.channels = config.channels

    def set(self, control_v: Sequence[float]) -> tuple[float, ...]:
        packet = struct.pack(f"<q{self.channels}d", time.monotonic_ns(), *control_v)
        self._wire.send(packet, socket.MSG_DONTWAIT)
        return tuple(control_v)


class Gate(_Wired, drivers.Gate):
    Config = WireConfig

    def __init__(self, config: WireConfig, now: Now) -> None:
        super().__init__(config, now)
        self._levels = (False, False, False)
        self._switches = Switches(*wiring.SWITCHES.unpack(self._wire.recv(wiring.SWITCHES.size)))

    def toggle(self) -> None:
        self._drive(toggled=True)

    def enable(self, *, uv: bool, aiming: bool, lamp: bool) -> None:
        if (uv, aiming, lamp) != self._levels:
            self._levels = uv, aiming, lamp
            self._drive(toggled=False)

    def switches(self) -> Switches:
        while packet := self._receive(0):
            self._switches = Switches(*wiring.SWITCHES.unpack(packet))
        return self._switches

    def _drive(self, *, toggled: bool) -> None:
        self._wire.send(
            wiring.GATE_LINES.pack(time.monotonic_ns(), toggled, *self._levels), socket.MSG_DONTWAIT
        )


class UvLaser(TeemMlc):
    """The real driver, which knows that its controller is not."""

    simulated = True


class AimingLaser(Cobolt06Mld):
    simulated = True


class Camera(drivers.Camera):
    Config = CameraConfig
    simulated = True

    def __init__(self, config: CameraConfig, now: Now) -> None:
        self._clock = wiring.BoxClock(config.origin_ns, config.drift_ppm)
        self._wire = wiring.plug(config.socket, socket.SOCK_STREAM)

    def read(self) -> VideoFrame:
        arrival_ns, frame, dropped = wiring.receive_frame(self._wire)
        return VideoFrame(self._clock.device_ns(arrival_ns), frame, dropped)

    def close(self) -> None:
        self._wire.close()
