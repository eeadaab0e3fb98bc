"""What a digitizer's bits, rate and noise cost in lifetimes and in findings, through the real kernel."""

import numpy as np

from flimcart_findings import Verdict
from flimcart_firmware.configuration.config import AcquisitionConfig
from flimcart_kernel import (
    Calibration,
    Kernel,
    Model,
    PointStatus,
    Settings,
    fit_reflection,
    reflection_points,
)
from flimcart_tools.bench.benchmarks.regions import is_outlined, judged
from flimcart_tools.bench.demo_model import DEMO_MODEL_PATH
from flimcart_tools.bench.emulator.operation.scenario import DigitizerKeys
from flimcart_tools.simulation.cohorts.cavity_scans import KernelCart, simulate_scan
from flimcart_tools.simulation.scans import SimulatedCart

DIGITIZERS = {
    "10_bits_0.4_ns": DigitizerKeys(bits=10, noise_v=0.003),
    "8_bits_0.4_ns": DigitizerKeys(bits=8, noise_v=0.003),
    "10_bits_0.8_ns": DigitizerKeys(bits=10, sample_rate_hz=1.25e9, noise_v=0.003),
    "8_bits_0.8_ns": DigitizerKeys(bits=8, sample_rate_hz=1.25e9, noise_v=0.003),
    "8_bits_0.8_ns_6_mv": DigitizerKeys(bits=8, sample_rate_hz=1.25e9, noise_v=0.006),
}
_PEAK_V = AcquisitionConfig().target_peak_v
_FIRST_SEED = 50_000
_SCAN_S = 30.0
_PATCH_PX = 75.0


def measure_digitizers(calibration: Calibration, points: int, patients: int) -> dict[str, float]:
    """Each digitizer sees the same patients, once clear and once with a patch. The model is the demo's."""
    figures: dict[str, float] = {}
    for name, keys in DIGITIZERS.items():
        own = _lifetimes(calibration, keys, points) | _findings(calibration, keys, patients)
        figures |= {f"{name}.{figure}": value for figure, value in own.items()}
    return figures


def _lifetimes(calibration: Calibration, keys: DigitizerKeys, points: int) -> dict[str, float]:
    cart = SimulatedCart(calibration, keys.optics, _FIRST_SEED, _PEAK_V)
    tissue = cart.measure_varied(points, 2.5, 6)
    first = slice(reflection_points(cart.sampling.sample_ns))
    # Without the gate, so that the error is of all points and not of the best.
    tables = fit_reflection(
        cart.tables(Settings(min_snr_db=40)), tissue.shots[first], tissue.control_v[first]
    )
    found = Kernel(tables).process_many(tissue.shots, tissue.control_v)
    errors_ns = (found.lifetimes_ns - tissue.lifetimes_ns)[found.status == PointStatus.OK]
    return {
        "rms_error_ns": float(np.sqrt(np.mean(errors_ns**2))),
        "past_the_gate": float(np.mean(found.snr_db.min(axis=1) >= Settings.min_snr_db)),
    }


def _findings(calibration: Calibration, keys: DigitizerKeys, patients: int) -> dict[str, float]:
    model = Model.load(DEMO_MODEL_PATH)
    cart = KernelCart(_FIRST_SEED, calibration, keys.optics, _PEAK_V)
    counts = dict.fromkeys(("outlined", "clear_suspicious", "not_assessed"), 0.0)
    for seed in range(_FIRST_SEED, _FIRST_SEED + patients):
        clear = judged(model, simulate_scan(seed, 0, seconds=_SCAN_S, cart=cart))
        cancer = judged(model, simulate_scan(seed, _PATCH_PX, seconds=_SCAN_S, cart=cart))
        counts["outlined"] += is_outlined(cancer, cancer.finding.regions)
        counts["clear_suspicious"] += clear.finding.verdict == Verdict.SUSPICIOUS
        counts["not_assessed"] += sum(
            each.finding.verdict == Verdict.NOT_ASSESSED for each in (clear, cancer)
        )
    return counts
