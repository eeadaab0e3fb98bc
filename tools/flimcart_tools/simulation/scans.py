"""Whole simulated scans, without the firmware: for cohorts, the demo's model, benchmarks and tests."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import Calibration, Probe, Settings, Tables, build_tables, measure_probe
from flimcart_kernel.arrays import Floats
from flimcart_tools.simulation.pulses import Optics, PulseSimulator
from flimcart_tools.simulation.tissue import Seen

BACKGROUND_GAIN = 100
BACKGROUND_SHOTS = 200

_WORKING_GAIN = 24
PEAK_V = 0.66  # that brightness 1 then gives, on measured detectors
_DAC_STEP_V = 1 / 256  # coarse, so that points share their responses and a scan is quick to make
_REFERENCE_NS = 4.0  # the lifetime whose pulse has the working gain
_PULSE_WIDTH_NS = 1.1
_GAIN_WANDER = (0.85, 1.1)
_ROW_PX = 20  # between the passes of a zigzag
_MOST_OF_FRAME = 0.8  # that it spans
FRAME_PX = np.array([1280, 720])


@dataclass(frozen=True, eq=False)
class Block:
    """Points as Kernel.process_many takes them, with their true lifetimes."""

    shots: NDArray[np.int16]
    control_v: Floats
    lifetimes_ns: Floats


class SimulatedCart:
    """A cart that has taken its background, and sets each gain from the light that it is about to see."""

    def __init__(self, calibration: Calibration, optics: Optics, seed: int, peak_v: float = PEAK_V) -> None:
        self.calibration = calibration
        self._working_gain = _WORKING_GAIN * peak_v / PEAK_V
        self.pulses = PulseSimulator(calibration, optics, seed)
        self.sampling = self.pulses.sampling
        self.background_v = np.array([each.control_v_for(BACKGROUND_GAIN) for each in calibration.detectors])
        self.background = self.pulses.fire(1, 0, self.background_v, BACKGROUND_SHOTS)
        self._rng = np.random.default_rng([seed, 1])

    def probe(self) -> Probe:
        """The probe, as the box would measure it from the background."""
        return measure_probe(self.background, self.background_v, self.sampling, self.calibration)

    def tables(self, settings: Settings) -> Tables:
        return build_tables(self.calibration, self.sampling, self.probe(), settings)

    def measure(self, lifetimes_ns: Floats, brightness: Floats, fast_fraction: Floats) -> Block:
        """Fires a point for each row. Each array is [point, channel]."""
        gains = self._working_gain / brightness * _spread_of_pulse(lifetimes_ns)
        # Under blood, the fibre's own glow is the highest thing in the record.
        gains = np.minimum(gains, _WORKING_GAIN / np.array(self.pulses.optics.plateau_v)[: gains.shape[1]])
        gains *= self._rng.uniform(*_GAIN_WANDER, gains.shape)  # as a real loop does
        control_v = np.empty(gains.shape)
        for channel, detector in enumerate(self.calibration.detectors):
            control_v[:, channel] = [detector.control_v_for(gain) for gain in gains[:, channel]]
        control_v = np.floor(control_v / _DAC_STEP_V) * _DAC_STEP_V
        shots = [
            self.pulses.fire(lifetimes_ns[at], brightness[at], control_v[at], fast_fraction=fast_fraction[at])
            for at in range(len(control_v))
        ]
        return Block(np.array(shots), control_v, lifetimes_ns)

    def measure_varied(self, points: int, shortest_ns: float, longest_ns: float) -> Block:
        """Unrelated points: lifetimes even on a log scale, light over 25-fold, decays of any shape."""
        shape = (points, len(self.calibration.detectors))
        lifetimes_ns = np.exp(self._rng.uniform(np.log(shortest_ns), np.log(longest_ns), shape))
        brightness = np.exp(self._rng.uniform(np.log(0.4), np.log(10), shape)) * _spread_of_pulse(
            lifetimes_ns
        )
        return self.measure(lifetimes_ns, brightness, self._rng.uniform(0, 0.4, shape))

    def scan(self, seen: Seen, block_points: int = 500) -> Iterator[Block]:
        """Measures what the probe sees, a block at a time."""
        for start in range(0, len(seen.lifetimes_ns), block_points):
            rows = slice(start, start + block_points)
            yield self.measure(seen.lifetimes_ns[rows], seen.brightness[rows], seen.fast_fraction[rows])


def _spread_of_pulse(lifetimes_ns: Floats) -> Floats:
    """How many times lower a pulse's peak is than the reference's, as its light spreads over its decay."""
    return (lifetimes_ns + _PULSE_WIDTH_NS) / (_REFERENCE_NS + _PULSE_WIDTH_NS)


def sweep(points: int, step_px: float = 8.0) -> Floats:
    """A zigzag over the middle of the frame, in tissue coordinates. More points cover more of it."""
    side = min(np.sqrt(points * step_px * _ROW_PX / FRAME_PX.prod()), _MOST_OF_FRAME)
    progress = (np.arange(points) + 0.5) / points
    passes = round(side * FRAME_PX[1] / _ROW_PX)
    across = np.abs(progress * passes % 2 - 1)
    return np.asarray(0.5 + side * (np.column_stack([across, progress]) - 0.5))
