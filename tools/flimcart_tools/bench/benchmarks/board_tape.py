"""Simulates the input of `flimcartd --benchmark`: a stretch of the emulator's default scan."""

import cv2
import numpy as np

from flimcart_firmware.benchmark.tape import FRAME_RATE_HZ, SHOT_RATE_HZ, Tape
from flimcart_kernel import SHOTS_PER_POINT
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics, PulseSimulator

_GAIN = 24  # which puts tissue's peak near 0.9 V
_FROM_S = 5.0  # into the sweep


def simulate_tape(seconds: float = 2.0) -> Tape:
    calibration = parametric_calibration()
    scene = Scene(Scenario())
    pulses = PulseSimulator(calibration, Optics(), 0)
    control_v = tuple(detector.control_v_for(_GAIN) for detector in calibration.detectors)

    def times_ns(rate_hz: float) -> list[int]:
        return [
            scene.started_ns + round(1e9 * (_FROM_S + each)) for each in np.arange(0, seconds, 1 / rate_hz)
        ]

    def jpeg(time_ns: int, *, lit: bool) -> bytes:
        picture = scene.picture(round(scene.frame_index(time_ns)), time_ns, beam_lit=lit)
        return cv2.imencode(".jpg", picture, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()

    air = []
    tissue = []
    for time_ns in times_ns(SHOT_RATE_HZ / SHOTS_PER_POINT):
        lifetimes_ns, _, fast_fraction = scene.light(np.array([time_ns]), len(control_v))[0]
        # Evenly bright, as gain control would make it.
        tissue.append(pulses.fire(lifetimes_ns, 1, control_v, SHOTS_PER_POINT, fast_fraction))
        air.append(pulses.fire(1, 0, control_v, SHOTS_PER_POINT))
    frames_ns = times_ns(FRAME_RATE_HZ)
    return Tape(
        calibration=calibration.to_bytes(),
        model=DEMO_MODEL_PATH.read_bytes(),
        sampling=pulses.sampling,
        control_v=control_v,
        air=np.array(air),
        tissue=np.array(tissue),
        dark_jpegs=tuple(jpeg(time_ns, lit=False) for time_ns in frames_ns[:6]),
        lit_jpegs=tuple(jpeg(time_ns, lit=True) for time_ns in frames_ns),
    )
