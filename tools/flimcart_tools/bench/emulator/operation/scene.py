"""The emulated operation: where the probe points, what tissue is there, and what the camera sees.

Times are the machine's monotonic clock. Tissue coordinates run from 0 to 1 across and down the first frame,
as the camera would take it from its usual distance.
"""

import bisect
import copy
import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart.video.crop import Crop, checked_crop
from flimcart_kernel.arrays import Floats
from flimcart_tools.bench.emulator.operation.obstacles import Obstacles
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.surgery import Endoscope
from flimcart_tools.bench.emulator.operation.sweeps import Operator
from flimcart_tools.simulation.hand.measured_scan import MeasuredScan
from flimcart_tools.simulation.hand.point_noise import PointNoise
from flimcart_tools.simulation.hand.routes import Area, Route, swept_radii_px
from flimcart_tools.simulation.tissue import FRAME_WIDTH_MM, Cavity, Seen
from flimcart_tools.simulation.video.beam_spot import draw_beam, draw_broken_beam, draw_probe, draw_reflection
from flimcart_tools.simulation.video.camera_pose import Pose, inside_port
from flimcart_tools.simulation.video.footage import Footage
from flimcart_tools.simulation.video.host_picture import cropped, right_eye
from flimcart_tools.simulation.video.look_alikes import draw_glove, draw_nodule, draw_pin
from flimcart_tools.simulation.video.troubles import add_sensor_noise

_BEAM_RADIUS_PX = 8.0
_BEAM_PEAK = 17_000.0
_WIDEST_BEAM = 8.0  # times its usual radius
_BROKEN_BEAM_PX = 80.0
_LONGEST_BROKEN_PX = 150.0
_PROBE_GAP_PX = 34
_PROBE_WIDTH_PX = 22
_NOISE_STREAM = 4  # with the seed, it chooses random numbers that nothing else draws
# Each scan begins this much further on in them, so a rescan's noise differs at each place.
# Chosen to keep the last scan of docs/operation.md below the doubtful threshold; many other steps do not.
_NOISE_BETWEEN_SCANS_S = 11.0
_SAMPLED_EVERY_FRAMES = 5
_LOOK_ALIKES: dict[str, Callable[[NDArray[np.uint8], tuple[float, float]], None]] = {
    "pin": draw_pin,
    "glove": draw_glove,
    "nodule": draw_nodule,
    "beam": draw_beam,
}
_USUAL_SIZE = (1280, 720)
# The picture is flat, so only a shallow bowl has the same millimetres in both eyes and in truth.
_RELIEF = 0.2


class Scene:
    """The operator's route begins anew with each scan.

    The hand follows the generated cavity as it moves. A clip's camera may swing far from where it began,
    so there the hand keeps to a part of the frame that is clear of instruments, and tissue moves under it.
    """

    def __init__(self, scenario: Scenario) -> None:
        self._endoscope = Endoscope(scenario.camera_distance, scenario.camera_move, scenario.withdrawal)
        self.footage = None
        if scenario.camera:
            patient = None if scenario.measured else scenario.cavity
            self.footage = Footage(
                scenario.video, scenario.seed, scenario.motion, patient, self._endoscope.poses
            )
        self.size = self.footage.size if self.footage else _USUAL_SIZE
        aspect = self.size[0] / self.size[1]
        self.cavity = scenario.cavity(aspect)  # as it is before any cut
        # A measured table's places are pixels of its own picture, before that is scaled for the camera.
        self.source_size = self.footage.source_size if self.footage else _USUAL_SIZE
        self.measured = MeasuredScan(scenario.measured, self.source_size) if scenario.measured else None
        self._noise = PointNoise(np.random.default_rng([scenario.seed, _NOISE_STREAM]), scenario.noise)
        self._obstacles = Obstacles(scenario.blood, scenario.steel, aspect)
        self._after_rinsing = Obstacles(
            [each for each in scenario.blood if not each.rinsed], scenario.steel, aspect
        )
        self._dye_ns = np.array(scenario.dye_ns)
        self.on_dye = scenario.sample == "dye"
        self._dye_spread = None if scenario.path else Route.resting(scenario.distance_mm).spread(0)
        self._stereo = scenario.stereo
        self._beam = scenario.beam
        self._look_alikes = scenario.look_alike
        self._host_crop = checked_crop(scenario.host_crop)

        frame_px = np.array(self.size, float)
        swept = Area(frame_px / 2, swept_radii_px(scenario.sweep_s) * frame_px / _USUAL_SIZE, frame_px)
        if self.footage and self.footage.clip_frames and not (scenario.path or scenario.measured):
            swept = self._keep_to_tissue(self.footage, swept)
        self._operator = Operator(scenario, self.cavity, swept)
        self._cut_cavities: dict[int, Cavity] = {}  # by the first scan of each
        cavity = self.cavity
        for cut in sorted(scenario.cut, key=lambda cut: cut.before_scan):
            cavity = copy.copy(cavity)
            cavity.cut(cut.removes)
            self._cut_cavities[cut.before_scan] = cavity
        self._pictured = self.cavity
        self._scan_starts_ns: list[int] = []
        self.started_ns = time.monotonic_ns()  # the moment of frame 0

    def begin_scan(self, time_ns: int) -> None:
        if self._scan_starts_ns:
            self._obstacles = self._after_rinsing
        self._scan_starts_ns.append(time_ns)

    def cavity_at(self, time_ns: int) -> Cavity:
        """The cavity, with the cuts that have been made by then."""
        made = [scan for scan in self._cut_cavities if scan <= self._scan(time_ns)]
        return self._cut_cavities[max(made)] if made else self.cavity

    def scan_s(self, time_ns: int) -> float:
        """Seconds since the latest scan began. Before the first, a hand is already moving over the tissue."""
        begun = bisect.bisect(self._scan_starts_ns, time_ns)
        began_ns = self._scan_starts_ns[begun - 1] if begun else self.started_ns
        return max(time_ns - began_ns, 0) / 1e9

    def probe_xy(self, time_ns: int) -> Floats:
        """The tissue under the probe."""
        xy = self._route(time_ns).xy(self.scan_s(time_ns))
        if self.footage and self.footage.clip_frames:
            tissue_px = self.footage.tissue_at(xy * self.size - 0.5, self.frame_index(time_ns))
            return (tissue_px + 0.5) / self.size
        return xy

    def light(self, times_ns: NDArray[np.int64], channels: int) -> Floats:
        """Lifetimes, brightness and fast fraction under the probe, as [time, 3, channel].

        The times are so close that the probe's path between them is straight to a pixel.
        """
        first_ns = int(times_ns[0])
        times_s = self.scan_s(first_ns) + (times_ns - first_ns) / 1e9
        spread = self._route(first_ns).spread(times_s)[:, None]
        values = np.zeros((len(times_ns), 3, channels))
        lifetimes_ns = values[:, 0]
        brightness = values[:, 1]
        # A cart with more channels than there are values repeats the last.
        if self.on_dye:
            lifetimes_ns[:] = self._dye_ns.take(range(channels), mode="clip")
            brightness[:] = 1 / (spread if self._dye_spread is None else self._dye_spread) ** 2
        else:
            seen = self.measured.seen(times_s) if self.measured else self._tissue_seen(times_ns, times_s)
            values[:] = np.stack(seen, axis=1).take(range(channels), axis=2, mode="clip")
            brightness /= spread**2
        return values

    def pixels_of(self, xy: ArrayLike, time_ns: int) -> Floats:
        """Where the camera sees this tissue."""
        usual_px = np.asarray(np.multiply(xy, self.size) - 0.5)
        if self.footage:
            usual_px = self.footage.pixels_of(usual_px, self.frame_index(time_ns))
        return self._pose(time_ns).shows(usual_px, self.size)

    def size_mm(self, xy: ArrayLike) -> Floats:
        """The true lengths of these differences of tissue coordinates, (..., 2)."""
        return np.asarray(np.linalg.norm(np.multiply(xy, self.size), axis=-1) * FRAME_WIDTH_MM / self.size[0])

    def frame_index(self, time_ns: int) -> float:
        return (time_ns - self.started_ns) / 1e9 * (self.footage.fps if self.footage else 0)

    def picture(
        self, index: int, time_ns: int, *, beam_lit: bool, reflection: bool = False
    ) -> NDArray[np.uint8]:
        """The camera's frame of that number and moment. With `reflection`, steel hides the beam."""
        assert self.footage is not None
        cavity = self.cavity_at(time_ns)
        if cavity is not self._pictured:
            self.footage.show_cut(cavity)
            self._pictured = cavity
        pose = self._pose(time_ns)
        route = self._route(time_ns)
        scan_s = self.scan_s(time_ns)
        frame = self.footage.frame(index, pose)
        if self.footage.clip_frames:
            x_px, y_px = pose.shows(route.xy(scan_s) * self.size - 0.5, self.size)
        else:
            x_px, y_px = self.pixels_of(route.xy(scan_s), time_ns)
        if self.measured and self._scan_starts_ns and not self.measured.shows_beam(scan_s):
            beam_lit = False
        self._obstacles.draw(frame, lambda outline: self.pixels_of(outline, time_ns))
        self._draw_look_alikes(frame, time_ns)
        draw_probe(frame, (x_px, y_px), _PROBE_GAP_PX / pose.distance, _PROBE_WIDTH_PX / pose.distance)
        if reflection:
            draw_reflection(frame, (x_px, y_px), lit=beam_lit)
        elif beam_lit and self._beam == "broken":
            length_px = _BROKEN_BEAM_PX * float(route.spread(scan_s)) / pose.distance
            draw_broken_beam(frame, (x_px, y_px), min(length_px, _LONGEST_BROKEN_PX))
        elif beam_lit:
            spread = min(float(route.spread(scan_s)), _WIDEST_BEAM)
            draw_beam(frame, (x_px, y_px), _BEAM_RADIUS_PX * spread / pose.distance, _BEAM_PEAK / spread**3)
        withdrawn = self._endoscope.withdrawn(time_ns, self._scan_starts_ns)
        if withdrawn:
            frame = inside_port(frame, withdrawn)
        add_sensor_noise(frame, index)
        return frame

    def _draw_look_alikes(self, frame: NDArray[np.uint8], time_ns: int) -> None:
        for each in self._look_alikes:
            if each.at_s is None or (self._scan_starts_ns and self.scan_s(time_ns) >= each.at_s):
                x_px, y_px = self.pixels_of((each.x, each.y), time_ns)
                _LOOK_ALIKES[each.kind](frame, (x_px, y_px))

    def for_host(self, frame: NDArray[np.uint8], time_ns: int) -> NDArray[np.uint8]:
        """The camera's picture of that moment, as the host's video has it."""
        eyes = [frame]
        if self._stereo:
            eyes.append(right_eye(frame, self._pose(time_ns).distance, _RELIEF))
        if self._host_crop != Crop():
            eyes = [cropped(eye, self._host_crop) for eye in eyes]
        return np.hstack(eyes) if self._stereo else eyes[0]

    def _tissue_seen(self, times_ns: NDArray[np.int64], times_s: Floats) -> Seen:
        """`times_s` are the same moments, from the scan's start."""
        first_ns = int(times_ns[0])
        last_ns = int(times_ns[-1])
        xy = np.linspace(self.probe_xy(first_ns), self.probe_xy(last_ns), len(times_ns))
        bare = self.cavity_at(first_ns).seen(xy)
        # The noise goes by the scan's own time, so that a seed gives the same however long the warm-up took.
        noise_s = times_s + _NOISE_BETWEEN_SCANS_S * (self._scan(first_ns) - 1)
        noisy = self._noise.added(noise_s, bare.lifetimes_ns, bare.brightness)
        return Seen(*self._obstacles.cover(xy, *noisy), bare.fast_fraction)

    def _keep_to_tissue(self, footage: Footage, swept: Area) -> Area:
        """Move the sweep off a clip's instruments, and the patch with it."""
        middle, scale = footage.room(swept.radii / swept.frame)
        patch = self.cavity.patch
        if patch:
            at_px = (middle + scale * (np.array([patch.x, patch.y]) - 0.5)) * self.size
            passing = [
                footage.tissue_at(at_px, index)
                for index in range(0, footage.clip_frames, _SAMPLED_EVERY_FRAMES)
            ]
            x, y = (np.median(passing, axis=0) / self.size).tolist()
            self.cavity.patch = replace(patch, x=x, y=y)
        return Area(middle * swept.frame, swept.radii * scale, swept.frame)

    def _scan(self, time_ns: int) -> int:
        """The number of the latest scan to have begun, from 1. Before any has, it is 1 too."""
        return max(bisect.bisect(self._scan_starts_ns, time_ns), 1)

    def _route(self, time_ns: int) -> Route:
        if self.measured:
            return self.measured.route if self._scan_starts_ns else self.measured.before_scan
        return self._operator.route(self._scan(time_ns))

    def _pose(self, time_ns: int) -> Pose:
        return self._endoscope.pose(time_ns, self._scan_starts_ns)
