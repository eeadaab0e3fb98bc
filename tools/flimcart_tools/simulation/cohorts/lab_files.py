"""A simulated cohort in the lab's file formats, shaped like the paper's."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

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
    """Write `points` for each patient, and return the path of COHORT.csv, which is written last."""
    detectors = [f"detector{number}" for number in range(1, len(calibration.detectors) + 1)]
    for name, detector in zip(detectors, calibration.detectors, strict=True):
        with _new(folder / f"{name}.mat").draft() as path:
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
    _write_csv(
        folder / "COHORT.csv", ["patient", "scan", "labels", "background", "positions", *detectors], rows
    )
    return folder / "COHORT.csv"


def ideal_auc(folder: Path) -> float | None:
    """The mean AUC of a Mahalanobis distance on the true lifetimes: the paper's way, with a perfect cart.

    Each patient with cancer is scored against the other patients' healthy points.
    """
    truths = [np.loadtxt(path, str, delimiter=",", skiprows=1) for path in sorted(folder.glob("*_truth.csv"))]
    lifetimes_ns = [each[:, 2:5].astype(float) for each in truths]
    is_cancer = [each[:, 1] == "cancer" for each in truths]
    healthy = [each[~cancer] for each, cancer in zip(lifetimes_ns, is_cancer, strict=True)]
    aucs = []
    for index, cancer in enumerate(is_cancer):
        if cancer.any() and (others := healthy[:index] + healthy[index + 1 :]):
            distances = np.linalg.norm(fit_whitening(np.vstack(others))(lifetimes_ns[index]), axis=1)
            aucs.append(roc_auc_score(cancer, distances))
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
    """`patch` is a width in pixels and a shape. Returns the patient's row of the cohort."""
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
    scan, labels, background, positions = (
        f"{name}_{part}" for part in ("scan.tdms", "truth.csv", "background.tdms", "positions.txt")
    )
    with _new(folder / background).draft() as path:
        write_simulated_background(path, cart.pulses.volts(cart.background), cart.background_v)
    blocks = ((cart.pulses.volts(block.shots), block.control_v) for block in cart.scan(seen))
    with _new(folder / scan).draft() as path:
        write_simulated_scan(path, points, blocks)
    with _new(folder / positions).draft() as path:
        write_simulated_positions(path, xy * FRAME_PX)
    truth = np.column_stack([cavity.seen(xy).lifetimes_ns, cavity.makeup(xy).film_mm]).round(4)
    _write_csv(
        folder / labels,
        ["point", "label", *(f"simulated_lifetime{n}_ns" for n in (1, 2, 3)), "simulated_film_mm"],
        zip(range(points), np.where(cavity.is_cancer(xy), "cancer", "healthy"), *truth.T, strict=True),
    )
    return [name, scan, labels if patch else "healthy", background, positions]


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_csv(_new(path), header, rows)


def _new(path: Path) -> Output:
    return Outputs("cohort").claim(path, irreplaceable)
