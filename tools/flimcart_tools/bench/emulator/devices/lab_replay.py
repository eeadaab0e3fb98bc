"""A lab's TDMS scan, played into the box's digitizer."""

from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import SHOTS_PER_POINT, Calibration, InputError
from flimcart_tools.bench.emulator.operation.scenario import Replay
from flimcart_tools.files.lab.background import read_background
from flimcart_tools.files.lab.scan import open_scan
from flimcart_tools.simulation.scans import BACKGROUND_GAIN


class LabReplay:
    """The shots keep the control voltages that they were taken at, whatever the box asks for."""

    def __init__(self, files: Replay, calibration: Calibration, closing: ExitStack) -> None:
        scan = closing.enter_context(open_scan(files.scan))
        self._scan = scan
        self.sampling = scan.sampling
        self.simulated = scan.simulated
        background = read_background(files.background)
        channels = len(calibration.detectors)
        if scan.channels != channels:
            raise InputError(f"{files.scan}: it has {scan.channels} channels, for {channels} detectors")
        self._air = background.shots[:channels]
        air_channels, _, air_samples = self._air.shape
        if air_channels != channels or air_samples != scan.sampling.record_samples:
            raise InputError(f"{files.background}: its channels or record length are not the scan's")
        usual_v = [detector.control_v_for(BACKGROUND_GAIN) for detector in calibration.detectors]
        self._air_v = tuple(usual_v if background.control_v is None else background.control_v[:channels])

    def point(self, index: int, on_tissue: bool) -> tuple[NDArray[np.int16], tuple[float, ...]]:
        """Four shots and their voltages. After the file's last point, the probe is in the air."""
        if on_tissue and index < self._scan.points:
            block = self._scan.read(index, 1)
            return block.shots[0], tuple(block.control_v[0])
        shots = range(index * SHOTS_PER_POINT, (index + 1) * SHOTS_PER_POINT)
        return self._air.take(shots, axis=1, mode="wrap"), self._air_v
