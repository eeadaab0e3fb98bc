"""A cart that plays the tape: air for its first emission, and tissue from then on. It touches no hardware."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from flimcart_firmware.benchmark.tape import FRAME_RATE_HZ, SHOT_RATE_HZ, Tape
from flimcart_firmware.configuration.config import BenchConfig, BoxConfig
from flimcart_firmware.configuration.hardware import Hardware
from flimcart_firmware.drivers import Camera, Digitizer, Now, Shots, VideoFrame
from flimcart_firmware.drivers.bench_mode import FixedGain, NoLaser, SoftGate
from flimcart_firmware.service.store import FILE_NAMES
from flimcart_kernel import SHOTS_PER_POINT, Model, Settings

Sleep = Callable[[float], None]

_SHOT_NS = round(1e9 / SHOT_RATE_HZ)
_FRAME_NS = round(1e9 / FRAME_RATE_HZ)
LAST_SHOT_NS = (SHOTS_PER_POINT - 1) * _SHOT_NS // 2  # after a point's stamp, which is its middle


class _Gate(SoftGate):
    aiming = False
    openings = 0

    def enable(self, *, uv: bool, aiming: bool, lamp: bool) -> None:
        self.aiming = aiming
        if uv and self.opened_ns is None:
            self.openings += 1
        super().enable(uv=uv, aiming=aiming, lamp=lamp)


class _Digitizer(Digitizer):
    simulated = True
    shot_rate_hz = SHOT_RATE_HZ

    def __init__(self, tape: Tape, gate: _Gate, now: Now, sleep: Sleep) -> None:
        self.sampling = tape.sampling
        self.channels = len(tape.control_v)
        self._tape = tape
        self._gate = gate
        self._now = now
        self._sleep = sleep
        self._offsets_ns = np.arange(1, SHOTS_PER_POINT + 1) * _SHOT_NS
        self._played = 0

    def read(self, timeout_s: float) -> Shots | None:
        opened_ns = self._gate.opened_ns
        if opened_ns is None:
            self._played = 0
            self._sleep(timeout_s)
            return None
        began_ns = opened_ns + self._played * SHOTS_PER_POINT * _SHOT_NS
        wait_s = (began_ns + SHOTS_PER_POINT * _SHOT_NS - self._now()) / 1e9
        self._sleep(min(max(wait_s, 0), timeout_s))
        if wait_s > timeout_s:
            return None
        points = self._tape.air if self._gate.openings == 1 else self._tape.tissue
        self._played += 1
        return Shots(began_ns + self._offsets_ns, points[self._played % len(points)], 0, self._tape.control_v)


class _Camera(Camera):
    """It turns each frame into BGR, as the real driver must."""

    simulated = True

    def __init__(self, tape: Tape, pixel_format: str, gate: _Gate, now: Now, sleep: Sleep) -> None:
        self._dark = [_grabbed(jpeg, pixel_format) for jpeg in tape.dark_jpegs]
        self._lit = [_grabbed(jpeg, pixel_format) for jpeg in tape.lit_jpegs]
        self.due_ns = now()
        self._gate = gate
        self._now = now
        self._sleep = sleep

    def read(self) -> VideoFrame:
        dropped = max(0, (self._now() - self.due_ns) // _FRAME_NS - 1)  # a grabber holds a frame or two
        arrival_ns = self.due_ns + dropped * _FRAME_NS
        self.due_ns = arrival_ns + _FRAME_NS
        self._sleep(max(0, arrival_ns - self._now()) / 1e9)
        frames = self._lit if self._gate.aiming else self._dark
        last = len(frames) - 1
        in_cycle = arrival_ns // _FRAME_NS % (2 * last)
        frame = frames[abs(in_cycle - last)]  # played back and then forth, so that the beam never jumps
        return VideoFrame(arrival_ns, _to_bgr(frame), dropped)


def _grabbed(jpeg: bytes, pixel_format: str) -> NDArray[np.uint8]:
    frame = np.frombuffer(jpeg, np.uint8)
    if pixel_format == "MJPG":
        return frame
    return np.asarray(cv2.cvtColor(_to_bgr(frame), cv2.COLOR_BGR2YUV_YUYV), np.uint8)


def _to_bgr(frame: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if frame.ndim == 1:
        return np.asarray(cv2.imdecode(frame, cv2.IMREAD_COLOR), np.uint8)
    return np.asarray(cv2.cvtColor(frame, cv2.COLOR_YUV2BGR_YUYV), np.uint8)


def taped_cart(
    tape: Tape, pixel_format: str, folder: Path, now: Now, sleep: Sleep
) -> tuple[BoxConfig, Settings, Hardware]:
    """What a box needs to play the tape. `folder` becomes the box's state folder."""
    (folder / FILE_NAMES["calibration"]).write_bytes(tape.calibration)
    (folder / FILE_NAMES["model"]).write_bytes(tape.model)
    config = BoxConfig(
        serial="BENCHMARK", state_dir=str(folder), bench=BenchConfig(control_v=list(tape.control_v))
    )
    gate = _Gate(now)
    digitizer = _Digitizer(tape, gate, now, sleep)
    camera = _Camera(tape, pixel_format, gate, now, sleep)
    hardware = Hardware(now, gate, NoLaser(), NoLaser(), FixedGain(tape.control_v), digitizer, camera)
    return config, Model.from_bytes(tape.model).settings, hardware
