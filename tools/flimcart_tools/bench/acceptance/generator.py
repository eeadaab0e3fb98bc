"""The emulator's shots as CSV files for an arbitrary waveform generator."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flimcart_kernel import SHOTS_PER_POINT, InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.scene import Scene
from flimcart_tools.files.lab.detector import read_calibration
from flimcart_tools.files.writing.kinds import table_headed
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.tables import write_csv
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics, PulseSimulator

_GAIN = 24  # which puts tissue's peak near 0.9 V
_BACKGROUND_SHOTS = 120
_DITHER_V = 0.001  # the real digitizer adds its own noise; this much keeps faint light from rounding away


def export_waveforms(scenario: Scenario, points: int, out: Path, *, overwrite: bool = False) -> list[float]:
    """Write the generator's files into `out`. Returns the control voltages that they are for.

    The points are spread evenly along the probe's way.
    """
    if scenario.replay:
        raise InputError("a scenario with [replay] makes no waveforms of its own")
    outputs = Outputs("waveforms", scenario.inputs, overwrite=overwrite)
    records = table_headed(r"shot,time_ns(,channel\d_v)+,simulated")
    background = outputs.claim(out / "background.csv", records)
    scan = outputs.claim(out / "scan.csv", records)
    truth_table = outputs.claim(
        out / "truth.csv", table_headed(r"point(,lifetime\d_ns)+,is_cancer,simulated")
    )
    calibration = read_calibration(scenario.detectors) if scenario.detectors else parametric_calibration()
    content = calibration.to_bytes()
    bench_calibration = outputs.claim(out / "bench.flimcal", lambda old: old.path.read_bytes() == content)
    control_v = [round(detector.control_v_for(_GAIN), 3) for detector in calibration.detectors]
    pulses = PulseSimulator(calibration, Optics(noise_v=_DITHER_V), scenario.seed)
    scene = Scene(scenario.model_copy(update={"camera": False}))
    channels = range(1, len(control_v) + 1)
    span_s = scenario.path[-1].at_s if scenario.path else scenario.sweep_s
    shots = []
    truth = []
    for index, time_ns in enumerate(scene.started_ns + np.linspace(0, span_s * 1e9, points).astype(np.int64)):
        lifetimes_ns, brightness, fast_fraction = scene.light(np.array([time_ns]), len(channels))[0]
        xy = scene.probe_xy(time_ns)
        if not scene.on_dye:  # no loop follows the tissue's shading here
            brightness /= scene.cavity.seen(xy).brightness.take(range(len(channels)), mode="clip")
        shots.append(pulses.fire(lifetimes_ns, brightness, control_v, SHOTS_PER_POINT, fast_fraction))
        truth.append([index, *lifetimes_ns, scene.cavity.is_cancer(xy) and not scene.on_dye])

    no_light = 0
    _write_shots(background, pulses, pulses.fire(1, no_light, control_v, _BACKGROUND_SHOTS))
    _write_shots(scan, pulses, np.concatenate(shots, axis=1))
    columns = ["point", *(f"lifetime{number}_ns" for number in channels), "is_cancer"]
    _write(truth_table, columns, np.array(truth, float))
    bench_calibration.write_bytes(content)
    return control_v


def _write_shots(output: Output, pulses: PulseSimulator, counts: NDArray[np.int16]) -> None:
    """A row for each sample of these [channel, shot, sample] counts."""
    channels, shots, samples = counts.shape
    shot, sample = np.indices((shots, samples)).reshape(2, -1)
    volts = pulses.volts(counts).reshape(channels, -1)
    columns = ["shot", "time_ns"] + [f"channel{number}_v" for number in range(1, channels + 1)]
    _write(output, columns, np.column_stack([shot, sample * pulses.sampling.sample_ns, volts.T]))


def _write(output: Output, columns: list[str], rows: Floats) -> None:
    def cells(row: Floats) -> list[str]:
        return [f"{value:.6g}" for value in row.tolist()] + ["true"]

    write_csv(output, [*columns, "simulated"], map(cells, rows))
