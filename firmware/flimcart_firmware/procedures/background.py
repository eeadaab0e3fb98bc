"""Measuring the probe in the air, and the video's delay meanwhile."""

import ctypes
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from flimcart_firmware.beam.beam_timing import BeamTiming
from flimcart_firmware.configuration.config import AcquisitionConfig
from flimcart_firmware.measuring.case import Cases, learn_background
from flimcart_firmware.measuring.shots.acquisition import RawPoint
from flimcart_firmware.measuring.shots.peak_curve import control_v_for
from flimcart_firmware.procedures.emission import Emission
from flimcart_firmware.procedures.steps import Steps, on_worker
from flimcart_kernel import SHOTS_PER_POINT, Calibration, Settings
from flimcart_protocol.codes import State


@dataclass(frozen=True)
class BackgroundCapture:
    emission: Emission
    timing: BeamTiming
    worker: Executor
    config: AcquisitionConfig
    settings: Settings

    def run(self, cases: Cases, calibration: Calibration) -> Steps[None]:
        emission = self.emission
        timing = self.timing
        case = cases.current
        # The probe or the video equipment may have been changed, so nothing older may outlive a failure.
        case.drop_background(None)
        cases.forget_earlier()
        timing.forget()
        with emission.acquiring(State.BACKGROUND):
            yield from emission.open(control_v_for(calibration, self.config.background_gain))
            points: list[RawPoint] = []
            wanted = self.config.background_shots // SHOTS_PER_POINT
            while len(points) < wanted or timing.blinking(emission.now()):
                points.append((yield from emission.sample()))
            shots = np.concatenate([point.counts for point in points], axis=1)
            control_v = points[-1].control_v or emission.gain.control_v
            taken_ns = emission.now()
            yield from emission.finish()
            background = yield from on_worker(
                self.worker,
                "bad_background",
                lambda: learn_background(
                    shots, control_v, emission.sampling, calibration, self.settings, taken_ns
                ),
            )
            yield from on_worker(self.worker, "bad_background", _return_free_memory)
            while timing.measuring:
                yield
            case.background = background


def _return_free_memory() -> None:
    """Building tables takes some 10 MB for a moment, which glibc would keep for good."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)
