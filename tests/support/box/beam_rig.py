"""The beam's whole way on a fake clock: the laser, the box's video, the placing of points, and the host.

There are no pulses and no link, so a second of scan costs little more than its frames.
"""

import math
from bisect import bisect_right
from collections import Counter, deque
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np

from flimcart.placing.placing import Placing
from flimcart.stream.placement import Placement
from flimcart.video.colour_space import ColourSpace
from flimcart.video.crop import Crop
from flimcart.video.pixel_format import PixelFormat
from flimcart_firmware.beam.beam_timing import BeamTiming
from flimcart_firmware.beam.video_tap import VideoTap
from flimcart_firmware.configuration.config import LimitsConfig
from flimcart_firmware.drivers import VideoFrame
from flimcart_firmware.drivers.bench_mode import NoLaser
from flimcart_firmware.lasers.aiming_poll import AimingPoll
from flimcart_firmware.lasers.dose.spot_dose import SpotDose
from flimcart_tools.files.video_file import VideoFile
from flimcart_tools.simulation.video.beam_spot import draw_beam
from flimcart_tools.simulation.video.troubles import add_sensor_noise
from support.host.scenes import cavity

MS = 10**6
S = 10**9
POINT_NS = 8_333_333
SIZE = (640, 360)
CLOCK = SimpleNamespace(host_ns=lambda device_ns: device_ns)


@cache
def small_cavity():
    return cv2.resize(cavity(), SIZE, interpolation=cv2.INTER_AREA)


def shifted(frame, step_px):
    move = np.array([[1, 0, step_px[0]], [0, 1, step_px[1]]], float)
    return cv2.warpAffine(frame, move, SIZE, borderMode=cv2.BORDER_REFLECT)


def loops(time_s):
    """A hand that loops over the middle of the frame at about 250 px a second."""
    return 0.5 + 0.17 * math.cos(1.1 * time_s), 0.5 + 0.2 * math.sin(1.7 * time_s)


def plain_beam(frame, xy_px, share):
    draw_beam(frame, xy_px, radius_px=len(frame) / 90, peak=share * 17_000)


def twin_at(xy, since_s=0):
    """A scene with a perfect likeness of the beam, which heeds no laser."""

    def scene(time_s):
        frame = small_cavity().copy()
        if time_s > since_s:
            plain_beam(frame, np.multiply(xy, SIZE), 1)
        return frame

    return scene


def clip(path):
    """A scene that plays a file forward and back."""
    frames = [cv2.resize(frame, SIZE, interpolation=cv2.INTER_AREA) for frame in VideoFile(path)]
    frames += frames[-2:0:-1]
    return lambda time_s: frames[int(time_s * 30) % len(frames)].copy()


class BeamRig:
    """`scene(time_s)` gives a frame with no beam, and `hand(time_s)` the beam's place, or None if hidden."""

    def __init__(self, scene=None, hand=loops, beam=plain_beam, *, fps=30, delay_ms=60, host=False, **camera):
        tissue = small_cavity()
        self.scene = scene or (lambda time_s: tissue.copy())
        self.hand = hand
        self.beam = beam
        self.period_ns = round(S / fps)
        self.delay_ns = delay_ms * MS
        self.exposure_ns = camera.get("exposure_ms", 0) * MS
        self.noisy = camera.get("noisy", True)
        self._doubled = camera.get("doubled", False)
        self.leaks = False
        self.frozen = False
        self.now_ns = 10 * S
        self.light = [(0, False)]
        self.placed = []
        self.misses_px = []
        self.anchored = 0
        self.was_frozen = False
        self._moment_ns = self.now_ns + camera.get("phase_ms", 3) * MS
        self._shown = None
        self._laser = NoLaser()
        self._ticks = 0
        self._for_host = deque()
        self.timing = BeamTiming()
        self.poll = AimingPoll("aiming laser", self._laser, lambda: self.now_ns)
        self._tap = VideoTap(self, Counter())
        self._placement = Placement()
        self.host = host and Placing(Crop(), None, PixelFormat.BGR, ColourSpace(), side_by_side=False)
        self.dose = SpotDose(LimitsConfig(), 480)
        self.highest_dose_share = 0.0
        self.run(0.2, armed=False)

    def read(self):
        moment_ns = self._moment_ns
        self._moment_ns = self._moment_ns + self.period_ns
        is_double = self._doubled and self._shown is not None and moment_ns // self.period_ns % 2
        if not (self.frozen or is_double):
            self._shown = frame = self.scene(moment_ns / S)
            share = np.mean(
                [self._lit(moment_ns + self.exposure_ns * part) for part in (-0.5, -0.2, 0.2, 0.5)]
            )
            xy = self.hand(moment_ns / S)
            if share and xy:
                self.beam(frame, np.multiply(xy, frame.shape[1::-1]) - 0.5, share)
            if self.noisy:
                add_sensor_noise(frame, moment_ns // self.period_ns)
        self._for_host.append((self._shown, moment_ns + self.delay_ns + 20 * MS))
        return VideoFrame(moment_ns + self.delay_ns, self._shown)

    def warm_up(self):
        self.run(0.01)
        while self.poll.state != "on" and not self.poll.error:
            self.run(0.05)
        return self

    def background(self):
        self.warm_up().timing.forget()
        self.run(1.45, emitting=True)
        self.run(0.7)
        return self

    def scan(self, seconds):
        """Returns the share of its points that the box's sightings place."""
        before = len(self.placed)
        self.run(seconds, emitting=True, scanning=True)
        self.run(0.16 + self.delay_ns / S)
        self._take_points(flush=True)
        self.run(0.3)
        return np.mean(self.placed[before:])

    def run(self, seconds, *, armed=True, emitting=False, scanning=False):
        for tick in range(round(seconds * S / POINT_NS)):
            self.now_ns += POINT_NS
            while self._moment_ns + self.delay_ns + self.exposure_ns / 2 < self.now_ns:
                self._tap.read_frame()
            if not scanning or tick % 3 == 0:  # as often as the box's loop does its rounds
                self._do_rounds(armed, emitting)
            if scanning:
                self._placement.add_measurement(SimpleNamespace(device_ns=self.now_ns + 4 * MS), self.now_ns)
            self._take_points(flush=False)
            while self._for_host and self._for_host[0][1] < self.now_ns:
                self._show_host(*self._for_host.popleft())

    @property
    def winks(self):
        """Spells of dark that are too short for a pattern's."""
        spells = zip(self.light[1:], self.light[2:], strict=False)
        return sum(not lit and end_ns - start_ns < 110 * MS for (start_ns, lit), (end_ns, _) in spells)

    def _lit(self, time_ns):
        return self.light[bisect_right(self.light, (time_ns, True)) - 1][1]

    def _do_rounds(self, armed, emitting):
        timing = self.timing
        tap = self._tap
        lit = timing.lit(self.now_ns, emitting) or (self.leaks and self._laser.is_on())
        if lit != self.light[-1][1]:
            self.light.append((self.now_ns, lit))
        self.poll.want(armed)
        self.poll.exchange()
        sightings = tap.take()
        self.dose.advance(self.now_ns, lit=emitting)
        self.highest_dose_share = max(self.highest_dose_share, self.dose.share)
        for sighting in sightings:
            beams = timing.see(self.now_ns, sighting)
            self.dose.see_frame(beams, sighting.tissue_motion)
            for beam in beams:
                self._placement.add_beam(beam)
                if self.host:
                    self.host.add_beam(beam, CLOCK)
        blinks = timing.advance(self.now_ns)
        if blinks and self.host:
            self.host.add_blinks(blinks, CLOCK)
        self.poll.see(sightings, timing)
        tap.advice = timing.advice
        tap.searching = timing.may_be_in_view(self.now_ns) or self.poll.watching
        self.was_frozen |= timing.frozen

    def _take_points(self, *, flush):
        for measurement, _, position in self._placement.take(self.now_ns, flush=flush):
            self.placed.append(position is not None)
            if position:
                true = self.hand(measurement.device_ns / S) or (9, 9)
                self.misses_px.append(math.hypot(*np.subtract(position, true) * (1280, 720)))
            if self.host:
                self.host.add_point(SimpleNamespace(position=position, host_ns=measurement.device_ns))

    def _show_host(self, frame, host_ns):
        if self.host:
            status = SimpleNamespace(video_delay_ns=self.timing.delay_ns, video_frozen=self.timing.frozen)
            anchored = self.host.add_frame(frame, host_ns, None, status)
            self.anchored += sum(bool(np.isfinite(anchor).all()) for _, anchor in anchored)
