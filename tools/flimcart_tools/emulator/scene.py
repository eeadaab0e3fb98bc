"""The emulated operation: where the probe points, what tissue is there, and what the camera sees.

Times are the machine's monotonic clock. Positions are tissue coordinates, 0 to 1 across and down the frame.
"""

import bisect
import time

import numpy as np
from numpy.typing import NDArray

from flimcart_tools.emulator.beam_spot import draw_beam, draw_probe
from flimcart_tools.emulator.footage import Footage
from flimcart_tools.emulator.scenario import Scenario
from flimcart_tools.emulator.tissue import Cavity, Patch

_CENTRE = np.array([0.5, 0.5])
_RADII = np.array([0.26, 0.3])
_SPEED_PER_S = 0.22  # of the frame's width: a slow hand


class Scene:
    """The probe spirals out from the middle of the cavity and back in, from the start of each scan."""

    def __init__(self, scenario: Scenario) -> None:
        self.footage = Footage(scenario.video, scenario.seed) if scenario.camera else None
        self.size = self.footage.size if self.footage else (1280, 720)
        patch = Patch(shorter_ns=scenario.patch_shorter_ns) if scenario.patch_shorter_ns else Patch()
        aspect = self.size[0] / self.size[1]
        self.cavity = Cavity(scenario.seed, patch, scenario.cautery_fraction, aspect, typical=True)
        self._sweep_s = scenario.sweep_s
        self._turns = _SPEED_PER_S * scenario.sweep_s / (np.pi * _RADII[0])
        self._scan_starts_ns = [time.monotonic_ns()]

    def begin_scan(self, time_ns: int) -> None:
        self._scan_starts_ns.append(time_ns)

    def probe_xy(self, time_ns: int) -> NDArray[np.float64]:
        started_ns = self._scan_starts_ns[max(bisect.bisect(self._scan_starts_ns, time_ns) - 1, 0)]
        sweeps = max(time_ns - started_ns, 0) / 1e9 / self._sweep_s
        # The square root keeps the speed, and so the density of points, even from the middle to the rim.
        radius = np.sqrt(0.002 + 0.998 * (1 - abs(sweeps % 2 - 1)))
        angle = 2 * np.pi * self._turns * (radius if sweeps % 2 < 1 else 2 - radius)
        return np.asarray(_CENTRE + _RADII * radius * (np.cos(angle), np.sin(angle)))

    def picture(self, index: int, time_ns: int, *, beam_lit: bool) -> NDArray[np.uint8]:
        assert self.footage is not None
        frame = self.footage.frame(index)
        x_px, y_px = self.probe_xy(time_ns) * self.size - 0.5
        draw_probe(frame, (x_px, y_px))
        if beam_lit:
            draw_beam(frame, (x_px, y_px))
        return frame
