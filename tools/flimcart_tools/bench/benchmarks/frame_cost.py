"""What a frame costs a host, in the middle of a scan and at the end of a long case.

Times are CPU time, with OpenCV on one thread. A frame's own time is what `LiveOverlay.update` and `layer`
take on the calling thread. The mean adds all that the process's other threads did meanwhile, such as keeping
the finding up. A "blend" is the time of `cv2.addWeighted` on two 1080p frames in the same run, so that
figures carry over between machines.
"""

import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

import flimcart
from flimcart.case.scan_map import MAX_MARKS
from flimcart.tracking.tissue_view import Positions
from flimcart_protocol.calls import label_of
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_probe
from flimcart_tools.simulation.video.footage import Footage

FULL_HD = (1920, 1080)
ULTRA_HD = (3840, 2160)
POINTS_PER_S = 120
MAP_POINTS = 10_800  # a scan of 90 s
RADII = (0.28, 0.31)  # of the map, in shares of the frame: the emulator's largest sweep
DISPARITY = 1 / 64  # of the frame's width
WARM_UP_FRAMES = 12
STEREO_FPS = 60

_CLIP_FPS = 30
_CANCER_CENTRE = 0.42  # in shares of the frame, across and down
_CANCER_RADIUS = 0.07
_HEALTHY_SCORE = -0.6
_CANCER_SCORE = 1.9
_SCORE_NOISE = 0.4
_HEALTHY_NS = (4.3, 4.0, 3.7)
_CANCER_NS = (3.2, 3.4, 3.5)
_LIFETIME_NOISE_NS = 0.12

Seconds = NDArray[np.float64]


class _Times(NamedTuple):
    """CPU time of a run of frames. The arrays have one value a frame, and are of the calling thread."""

    update_s: Seconds
    layer_s: Seconds
    redraw_s: Seconds  # the part of `update_s` that draws
    other_threads_s: float  # over the whole run

    @property
    def frame_s(self) -> Seconds:
        return self.update_s + self.layer_s

    @property
    def mean_s(self) -> float:
        """For a frame, on all threads."""
        return float(self.frame_s.mean() + self.other_threads_s / len(self.frame_s))


class _ScriptedCart:
    """Gives the events that it is handed, at no cost of its own."""

    connected = True
    recording = None
    recorder = None
    clock = SimpleNamespace(host_ns=lambda device_ns: device_ns)

    def __init__(self) -> None:
        with flimcart.connect("replay:", speed=np.inf) as sample:
            self.scan = sample.start_scan()
            self._point = next(sample.points())
            self.status = replace(sample.status, scan=self.scan, video=True)
            self.losses = sample.losses
        self.events: deque[flimcart.Event] = deque([self.scan])
        self._rng = np.random.default_rng(0)

    def poll(self) -> list[flimcart.Event]:
        events = list(self.events)
        self.events.clear()
        return events

    def next_scan(self) -> None:
        self.events.append(replace(self.scan, end=flimcart.Ending.FOOTSWITCH))
        self.scan = replace(self.scan, number=self.scan.number + 1)
        self.status = replace(self.status, scan=self.scan)
        self.events.append(self.scan)

    def reading(self, place: Positions) -> tuple[float, tuple[float, ...]]:
        """A noisy score and lifetimes for a place in the frame, from 0 to 1. There is one patch of cancer."""
        is_cancer = np.linalg.norm(place - _CANCER_CENTRE) < _CANCER_RADIUS
        score = self._rng.normal(_CANCER_SCORE if is_cancer else _HEALTHY_SCORE, _SCORE_NOISE)
        lifetimes_ns = self._rng.normal(_CANCER_NS if is_cancer else _HEALTHY_NS, _LIFETIME_NOISE_NS)
        return float(score), tuple(lifetimes_ns.tolist())

    def measure(self, time_s: float) -> None:
        """Send the point that the beam is on at this time."""
        place = _beam(time_s)
        score, lifetimes_ns = self.reading(place)
        point = replace(
            self._point,
            position=(place[0], place[1]),
            host_ns=round(time_s * 1e9),
            score=score,
            label=label_of(score),
            lifetimes_ns=lifetimes_ns,
        )
        self.events.append(point)


class _TimedOverlay(flimcart.LiveOverlay):
    """Notes how much of the latest `update` was drawing."""

    redraw_s = 0.0

    def redraw(self) -> None:
        began_s = time.thread_time()
        super().redraw()
        self.redraw_s = time.thread_time() - began_s


class _Host:
    """A host whose cart sweeps the footage. At 60 Hz, every other frame is a mix of two of the clip's."""

    def __init__(
        self, footage: Footage, size: tuple[int, int] = FULL_HD, fps: int = _CLIP_FPS, *, stereo: bool = False
    ) -> None:
        self.cart = _ScriptedCart()
        self.live = _TimedOverlay(cast(flimcart.Cart, self.cart), video_delay_ns=0)
        self._footage = footage
        self._size = size
        self._fps = fps
        self._stereo = stereo
        self._index = 0
        self._on_screen: list[NDArray[np.uint8]] = []  # a display holds its layers until the next come

    def run(self, frames: int) -> _Times:
        """Show this many frames."""
        before_s = _other_threads_s()
        update_s, layer_s, redraw_s = np.array([self._show_frame() for _ in range(frames)]).T
        return _Times(update_s, layer_s, redraw_s, _other_threads_s() - before_s)

    def skip_to_mid_scan(self, points: int = MAP_POINTS, warm_up_frames: int = WARM_UP_FRAMES) -> None:
        """Fill the map, as if the probe had already swept the whole cavity in a spiral."""
        self.run(1)
        outward = np.sqrt(np.linspace(0, 1, points))
        angles = 200 * outward
        places = 0.5 + np.outer(outward, RADII) * np.column_stack([np.cos(angles), np.sin(angles)])
        anchors = self.live.tracker.anchor(places * self._size, round(self._index / self._fps * 1e9))
        for place, anchor in zip(places, anchors, strict=True):
            score, lifetimes_ns = self.cart.reading(place)
            self.live.overlay.add(anchor, score, lifetimes_ns)
        self.run(warm_up_frames)

    def check_finding(self) -> None:
        """Raises FlimcartError if there is no region, since a frame with none to draw would be too cheap."""
        if not self.live.finding().regions:
            raise flimcart.FlimcartError(
                "the simulated cancer was not found on this footage, so a frame's cost cannot be measured: "
                "give a clip of tissue that stays in view"
            )

    def _show_frame(self) -> tuple[float, float, float]:
        """Returns the seconds that `update`, `layer` and the drawing within `update` took."""
        self._index += 1
        time_s = self._index / self._fps
        host_ns = round(time_s * 1e9)
        x, y = _beam(time_s)
        left = self._picture(x, y)
        right = np.roll(left, -round(DISPARITY * self._size[0]), axis=1) if self._stereo else None
        self.cart.events.append(flimcart.Beam(device_ns=host_ns, video_delay_ns=0, x=x, y=y))
        for points_ago in range(POINTS_PER_S // self._fps, 0, -1):
            self.cart.measure(time_s - points_ago / POINTS_PER_S)

        began_s = time.thread_time()
        self.live.update(left, host_ns, right)
        updated_s = time.thread_time()
        layers = [self.live.layer(self._size, "left")]
        if self._stereo:
            layers.append(self.live.layer(self._size, "right"))
        self._on_screen = layers
        return updated_s - began_s, time.thread_time() - updated_s, self.live.redraw_s

    def _picture(self, beam_x: float, beam_y: float) -> NDArray[np.uint8]:
        before, share = divmod(self._index * _CLIP_FPS / self._fps, 1)
        frame = self._footage.frame(int(before))
        if share:
            cv2.addWeighted(frame, 1 - share, self._footage.frame(int(before) + 1), share, 0, frame)
        width, height = self._footage.size
        draw_probe(frame, (beam_x * width, beam_y * height))
        draw_beam(frame, (beam_x * width, beam_y * height))
        return np.asarray(cv2.resize(frame, self._size), np.uint8)


@contextmanager
def _opencv_on_one_thread() -> Iterator[None]:
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


@_opencv_on_one_thread()
def blend_s() -> float:
    """The median CPU time of one blend."""
    width, height = FULL_HD
    first, second = np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8)
    times_s = [time.thread_time()]
    for _ in range(30):
        cv2.addWeighted(first, 0.5, second, 0.5, 0)
        times_s.append(time.thread_time())
    return float(np.median(np.diff(times_s)))


@_opencv_on_one_thread()
def measure_cost(footage: Footage, frames: int = 300) -> dict[str, float]:
    """A 1080p frame at 30 Hz, in blends.

    The mean is the sum of `update`, `layer` and the other threads. The percentile is of the calling thread,
    which is what holds up the video. "Drawing" is `layer` and the part of `update` that draws.
    """
    blend_before_s = blend_s()
    host = _Host(footage)
    host.skip_to_mid_scan()
    times = host.run(frames)
    host.check_finding()
    blend = (blend_before_s + blend_s()) / 2
    drawing_s = times.redraw_s + times.layer_s
    return {
        "blend_ms": 1e3 * blend,
        "frame_blends_mean": times.mean_s / blend,
        "frame_blends_p99": float(np.percentile(times.frame_s, 99) / blend),
        "update_blends_mean": float(times.update_s.mean() / blend),
        "layer_blends_mean": float(times.layer_s.mean() / blend),
        "other_threads_blends_mean": times.other_threads_s / frames / blend,
        "drawing_blends_mean": float(drawing_s.mean() / blend),
        "drawing_blends_p99": float(np.percentile(drawing_s, 99) / blend),
    }


@_opencv_on_one_thread()
def measure_stereo(footage: Footage, frames: int = 300, size: tuple[int, int] = FULL_HD) -> dict[str, float]:
    """Two eyes of this size at 60 Hz: a frame's mean time, and the share that keep the caller too long."""
    host = _Host(footage, size, STEREO_FPS, stereo=True)
    host.skip_to_mid_scan()
    times = host.run(frames)
    host.check_finding()
    return {
        "stereo_ms_mean": 1e3 * times.mean_s,
        "stereo_late_share": float(np.mean(times.frame_s > 1 / STEREO_FPS)),
    }


@_opencv_on_one_thread()
def measure_long_case(footage: Footage, scans: int = 40) -> dict[str, float]:
    """The last scan over the first: resident memory that the overlay has added, and a frame's time.

    Each scan covers the cavity and finds a region, and the case gains all the marks that it may have.
    """
    points = MAP_POINTS // 3
    settling_frames = 150  # until the tracker's history of frames is full of the scan's own
    timed_frames = 60
    bytes_before = _resident_bytes()
    host = _Host(footage)
    host.skip_to_mid_scan(points)
    host.run(settling_frames)
    first_s = host.run(timed_frames).mean_s
    host.check_finding()
    first_bytes = _resident_bytes() - bytes_before

    marks_px = np.random.default_rng(0).uniform(0.25, 0.75, (MAX_MARKS, 2)) * FULL_HD
    for scans_marks_px in np.array_split(marks_px, scans - 1):
        host.cart.next_scan()
        host.skip_to_mid_scan(points, warm_up_frames=3)
        if host.live.tracker.view:
            for x, y in scans_marks_px.tolist():
                host.live.mark("", (x, y))
    host.run(settling_frames)
    last_s = host.run(timed_frames).mean_s
    return {
        "long_case_memory_ratio": (_resident_bytes() - bytes_before) / first_bytes,
        "long_case_time_ratio": last_s / first_s,
    }


def _beam(time_s: float) -> Positions:
    """The beam's place in the frame, from 0 to 1. It wanders over the map and never repeats."""
    swing = np.sin([1.76 * time_s, 0.73 * time_s])
    return np.asarray(0.5 + 0.7 * np.multiply(RADII, swing))


def _other_threads_s() -> float:
    return time.process_time() - time.thread_time()


def _resident_bytes() -> int:
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE")
