"""A simulated cohort in the lab's file formats, shaped like the paper's."""

import csv
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score

from flimcart_kernel import Calibration
from flimcart_models.training import Patient
from flimcart_models.whitening import fit_whitening
from flimcart_tools.files.lab.background import write_simulated_background
from flimcart_tools.files.lab.detector import write_detector
from flimcart_tools.files.lab.scan import write_simulated_scan
from flimcart_tools.files.output import replacing
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import SimulatedCart, sweep
from flimcart_tools.simulation.tissue import Cavity, Patch

# About a tenth of the sweep: the paper has 2,451 cancer points in three scans of some 7,900.
_PATCH_RADIUS = 0.107


def simulate_cohort(
    folder: Path,
    calibration: Calibration,
    patients: int,
    with_cancer: int,
    points: int,
    seed: int,
    on_patient: Callable[[], None] = lambda: None,
    jobs: int = -1,
) -> Path:
    """Write `points` for each patient, and return the path of COHORT.csv, which is written last."""
    detectors = [f"detector{number}" for number in range(1, len(calibration.detectors) + 1)]
    for name, detector in zip(detectors, calibration.detectors, strict=True):
        write_detector(folder / f"{name}.mat", detector)
    rng = np.random.default_rng(seed)
    seeds, has_cancer = rng.integers(2**32, size=patients).tolist(), rng.permutation(patients) < with_cancer
    tasks = (
        delayed(_write_patient)(folder, f"SIM{index + 1:02}", calibration, points, seeds[index], cancer)
        for index, cancer in enumerate(has_cancer)
    )
    rows = []
    for row in Parallel(jobs, return_as="generator")(tasks):
        rows.append([*row, *(f"{name}.mat" for name in detectors)])
        on_patient()
    _write_csv(folder / "COHORT.csv", ["patient", "scan", "labels", "background", *detectors], rows)
    return folder / "COHORT.csv"


def ideal_auc(folder: Path) -> float | None:
    """What a perfect instrument would allow: the mean AUC of a Mahalanobis distance on the true lifetimes.

    Each patient with cancer is scored against the other patients' healthy points.
    """
    truths = [np.loadtxt(path, str, delimiter=",", skiprows=1) for path in sorted(folder.glob("*_truth.csv"))]
    patients = [Patient("", truth[:, 2:].astype(float), truth[:, 1] == "cancer") for truth in truths]
    aucs = []
    for patient in patients:
        if patient.is_cancer.any() and (others := [each.healthy for each in patients if each is not patient]):
            distances = np.linalg.norm(fit_whitening(np.vstack(others))(patient.features_ns), axis=1)
            aucs.append(roc_auc_score(patient.is_cancer, distances))
    return float(np.mean(aucs)) if aucs else None


def _write_patient(
    folder: Path, name: str, calibration: Calibration, points: int, seed: int, has_cancer: bool
) -> list[str]:
    rng = np.random.default_rng([seed, 2])
    # Each case has a new probe.
    optics = Optics(
        pulse_ns=Optics.pulse_ns + rng.uniform(-1, 1), plateau_ns=Optics.plateau_ns + rng.uniform(-1, 1)
    )
    cart = SimulatedCart(calibration, optics, seed)
    x, y = rng.uniform(0.3, 0.7, 2)
    cavity, xy = Cavity(seed, Patch(x, y, _PATCH_RADIUS) if has_cancer else None), sweep(points)
    scan, labels, background = f"{name}_scan.tdms", f"{name}_truth.csv", f"{name}_background.tdms"
    write_simulated_background(folder / background, cart.pulses.volts(cart.background), cart.background_v)
    blocks = ((cart.pulses.volts(block.shots), block.control_v) for block in cart.scan(cavity, xy))
    write_simulated_scan(folder / scan, points, blocks)
    lifetimes_ns = cavity.lifetimes_ns(xy).round(4)
    _write_csv(
        folder / labels,
        ["point", "label", *(f"simulated_lifetime{n + 1}_ns" for n in range(lifetimes_ns.shape[1]))],
        zip(range(points), np.where(cavity.is_cancer(xy), "cancer", "healthy"), *lifetimes_ns.T, strict=True),
    )
    return [name, scan, labels if has_cancer else "healthy", background]


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])
