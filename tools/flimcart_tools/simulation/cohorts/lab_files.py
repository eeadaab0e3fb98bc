"""A simulated cohort in the lab's file formats, shaped like the paper's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from flimcart_kernel import Calibration
from flimcart_models.whitening import fit_whitening
from flimcart_models.workers import in_parallel
from flimcart_tools.files.lab.background import write_simulated_background
from flimcart_tools.files.lab.detector import write_detector
from flimcart_tools.files.lab.positions import write_simulated_positions
from flimcart_tools.files.lab.scan import write_simulated_scan
from flimcart_tools.files.writing.kinds import irreplaceable
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.tables import write_csv
from flimcart_tools.simulation.cohorts.cavity_scans import cohort_patches, hand_sweep, place_patch, seen_along
from flimcart_tools.simulation.hand.point_noise import POINTS_PER_S, PointNoise
from flimcart_tools.simulation.patches import Shape
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import FRAME_PX, SimulatedCart
from flimcart_tools.simulation.tissue import Cavity, Population

_TRUTH_COLUMNS = (
    "point",
    "label",
    "simulated_lifetime1_ns",
    "simulated_lifetime2_ns",
    "simulated_lifetime3_ns",
    "simulated_film_mm",
)


def simulate_cohort(
    folder: Path,
    calibration: Calibration,
    patients: int,
    with_cancer: int,
    points: int,
    seed: int,
    population: Population | None = None,
    on_patient: Callable[[], None] = lambda: None,
    jobs: int = -1,
) -> Path:
    """Writes `points` for each patient, and returns the path of COHORT.csv, which is written last."""
    detectors = [f"detector{number}" for number in range(1, len(calibration.detectors) + 1)]
    for name, detector in zip(detectors, calibration.detectors, strict=True):
        with new_file(folder / f"{name}.mat").draft() as path:
            write_detector(path, detector)
    rng = np.random.default_rng(seed)
    seeds = rng.integers(2**32, size=patients).tolist()
    with_patch = np.flatnonzero(rng.permutation(patients) < with_cancer).tolist()
    patches = dict(zip(with_patch, cohort_patches(rng, with_cancer, points / POINTS_PER_S), strict=True))
    tasks = (
        partial(
            _write_patient,
            folder,
            f"SIM{index + 1:02}",
            calibration,
            points,
            seeds[index],
            population or Population(),
            patches.get(index),
        )
        for index in range(patients)
    )
    rows = []
    for row in in_parallel(tasks, jobs, fork=True):
        rows.append([*row, *(f"{name}.mat" for name in detectors)])
        on_patient()
    header = ["patient", "scan", "labels", "background", "positions", *detectors]
    write_csv(new_file(folder / "COHORT.csv"), header, rows)
    return folder / "COHORT.csv"


def ideal_auc(folder: Path) -> float | None:
    """The mean AUC of a Mahalanobis distance on the true lifetimes: the paper's way, with a perfect cart.

    Each patient with cancer is scored against the other patients' healthy points.
    """
    healthy_ns = []
    cancer_ns = []
    for path in sorted(folder.glob("*_truth.csv")):
        lifetimes_ns = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(2, 3, 4))
        is_cancer = np.loadtxt(path, str, delimiter=",", skiprows=1, usecols=1) == "cancer"
        healthy_ns.append(lifetimes_ns[~is_cancer])
        cancer_ns.append(lifetimes_ns[is_cancer])
    if len(healthy_ns) < 2:
        return None
    from flimcart_models.training.held_out import auc_between  # scikit-learn takes a second to load

    aucs = []
    for index, (healthy, cancer) in enumerate(zip(healthy_ns, cancer_ns, strict=True)):
        if len(healthy) and len(cancer):
            whiten = fit_whitening(np.vstack(healthy_ns[:index] + healthy_ns[index + 1 :]))
            aucs.append(
                auc_between(np.linalg.norm(whiten(healthy), axis=1), np.linalg.norm(whiten(cancer), axis=1))
            )
    return float(np.mean(aucs)) if aucs else None


def _write_patient(
    folder: Path,
    name: str,
    calibration: Calibration,
    points: int,
    seed: int,
    population: Population,
    patch: tuple[float, Shape] | None,
) -> list[str]:
    """Writes one patient's files, and returns their row. `patch` is a width in pixels and a shape."""
    rng = np.random.default_rng([seed, 2])
    # Each case has a new probe.
    optics = Optics(
        pulse_ns=Optics.pulse_ns + rng.uniform(-1, 1), plateau_ns=Optics.plateau_ns + rng.uniform(-1, 1)
    )
    cart = SimulatedCart(calibration, optics, seed)
    times_s = np.arange(points) / POINTS_PER_S
    area, route = hand_sweep(seed, points / POINTS_PER_S)
    xy = route.xy(times_s)
    cavity = Cavity(seed, place_patch(seed, area, route, *patch, "path") if patch else None, population)
    seen = seen_along(cavity, route, times_s, PointNoise(rng, population.noise))
    scan = f"{name}_scan.tdms"
    labels = f"{name}_truth.csv"
    background = f"{name}_background.tdms"
    positions = f"{name}_positions.txt"
    with new_file(folder / background).draft() as path:
        write_simulated_background(path, cart.pulses.volts(cart.background), cart.background_v)
    blocks = ((cart.pulses.volts(block.shots), block.control_v) for block in cart.scan(seen))
    with new_file(folder / scan).draft() as path:
        write_simulated_scan(path, points, blocks)
    with new_file(folder / positions).draft() as path:
        write_simulated_positions(path, xy * FRAME_PX)
    truth = np.column_stack([cavity.seen(xy).lifetimes_ns, cavity.makeup(xy).film_mm]).round(4)
    words = np.where(cavity.is_cancer(xy), "cancer", "healthy")
    write_csv(new_file(folder / labels), _TRUTH_COLUMNS, zip(range(points), words, *truth.T, strict=True))
    return [name, scan, labels if patch else "healthy", background, positions]


def new_file(path: Path) -> Output:
    """A file of a simulated cohort. It replaces nothing."""
    return Outputs("cohort").claim(path, irreplaceable)
