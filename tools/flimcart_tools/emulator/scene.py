"""The emulated operation: where the probe points, what tissue is there, and what the camera sees.

Times are the machine's monotonic clock. Tissue coordinates run from 0 to 1 across and down the first frame.
"""

import bisect
import time

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flimcart_tools.emulator.beam_spot import draw_beam, draw_probe
from flimcart_tools.emulator.footage import Footage
from flimcart_tools.emulator.scenario import Scenario
from flimcart_tools.emulator.tissue import Cavity, Patch

_SPEED_PER_S = 0.25  # of the frame's width: a slow hand
_RADII = np.array([0.28, 0.31])  # of the largest sweep
_SMALLEST_SWEEP = 0.62  # of that; it still takes in the patch
_FULL_SWEEP_S = 45.0  # a shorter sweep covers less tissue, so that its turns stay close


class Scene:
    """The probe spirals out from the middle of the cavity and back in, from the start of each scan.

    The hand follows the generated cavity as it moves. A clip's camera may swing far from where it began,
    so there the hand keeps to the middle of the frame, and the tissue moves under it.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.footage = Footage(scenario.video, scenario.seed, scenario.motion) if scenario.camera else None
        self.size = self.footage.size if self.footage else (1280, 720)
        self.started_ns = time.monotonic_ns()  # the moment of frame 0
        patch = Patch(shorter_ns=scenario.patch_shorter_ns) if scenario.patch_shorter_ns else Patch()
        aspect = self.size[0] / self.size[1]
        self.cavity = Cavity(scenario.seed, patch, scenario.cautery_fraction, aspect, typical=True)
        self._sweep_s = scenario.sweep_s
        self._radii = _RADII * np.clip(np.sqrt(scenario.sweep_s / _FULL_SWEEP_S), _SMALLEST_SWEEP, 1)
        mean_radius = (self._radii[0] + self._radii[1] / aspect) / 2
        self._turns = _SPEED_PER_S * scenario.sweep_s / (np.pi * mean_radius)
        self._scan_starts_ns = [self.started_ns]

    def begin_scan(self, time_ns: int) -> None:
        self._scan_starts_ns.append(time_ns)

    def probe_xy(self, time_ns: int) -> NDArray[np.float64]:
        """The tissue under the probe."""
        if self.footage and self.footage.clip_frames:
            xy_px = self._hand_xy(time_ns) * self.size - 0.5
            return (self.footage.tissue_at(xy_px, self.frame_index(time_ns)) + 0.5) / self.size
        return self._hand_xy(time_ns)

    def pixels_of(self, xy: ArrayLike, time_ns: int) -> NDArray[np.float64]:
        """Where the camera sees this tissue."""
        first_px = np.asarray(np.multiply(xy, self.size) - 0.5)
        return self.footage.pixels_of(first_px, self.frame_index(time_ns)) if self.footage else first_px

    def frame_index(self, time_ns: int) -> float:
        return (time_ns - self.started_ns) / 1e9 * (self.footage.fps if self.footage else 0)

    def picture(self, index: int, time_ns: int, *, beam_lit: bool) -> NDArray[np.uint8]:
        assert self.footage is not None
        frame, xy = self.footage.frame(index), self._hand_xy(time_ns)
        x_px, y_px = xy * self.size - 0.5 if self.footage.clip_frames else self.pixels_of(xy, time_ns)
        draw_probe(frame, (x_px, y_px))
        if beam_lit:
            draw_beam(frame, (x_px, y_px))
        return frame

    def _hand_xy(self, time_ns: int) -> NDArray[np.float64]:
        started_ns = self._scan_starts_ns[max(bisect.bisect(self._scan_starts_ns, time_ns) - 1, 0)]
        sweeps = max(time_ns - started_ns, 0) / 1e9 / self._sweep_s
        # The square root keeps the speed, and so the density of points, even from the middle to the rim.
        radius = np.sqrt(0.002 + 0.998 * (1 - abs(sweeps % 2 - 1)))
        angle = 2 * np.pi * self._turns * (radius if sweeps % 2 < 1 else 2 - radius)
        return np.asarray(0.5 + self._radii * radius * (np.cos(angle), np.sin(angle)))
