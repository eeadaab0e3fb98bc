"""A simulated archive, laid out as the lab's is: a run list, results, position files and masks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import binary_dilation

from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.positions import write_simulated_positions
from flimcart_tools.files.lab.results import write_simulated_results
from flimcart_tools.files.writing.kinds import irreplaceable
from flimcart_tools.files.writing.outputs import Output, Outputs
from flimcart_tools.files.writing.tables import write_csv
from flimcart_tools.simulation.cohorts.cavity_scans import CavityScan, cohort_patches, simulate_scan
from flimcart_tools.simulation.hand.point_noise import POINTS_PER_S
from flimcart_tools.simulation.tissue import Population

# How far each site's lifetimes lie from the usual tissue's. These are assumed, not measured.
_SITES_NS = {"Palatine Tonsil": (0.0, 0.0, 0.0), "Base of Tongue": (0.6, 0.4, 0.3)}
_CLASSES = (
    ("benign", "healthy", "#00a000"),
    ("carcinoma", "cancer", "#e00000"),
    ("dysplasia", "left out", "#ffd000"),
)
_MASK_SIZE = (320, 180)
_DYSPLASIA_CELLS = 2  # of the mask, round each patch
_FIRST_FRAME_MS = 203.0
_HEADER = (
    *("Patient", "Run", "Scan Context", "Anatomy", "Include in Analysis"),
    *("Deconvolution File", "Text File", "Annotation File", "Surgeon"),
)


def simulate_archive(
    folder: Path,
    patients: int,
    with_cancer: int,
    points: int,
    seed: int,
    population: Population | None = None,
    on_patient: Callable[[], None] = lambda: None,
) -> Path:
    """Returns the path of its run list, which is written last."""
    rng = np.random.default_rng(seed)
    seconds = points / POINTS_PER_S
    patches = cohort_patches(rng, with_cancer, seconds) + [(0.0, "round")] * (patients - with_cancer)
    rows = []
    for index, (width_px, shape) in enumerate(patches):
        scan = simulate_scan(
            int(rng.integers(2**32)), width_px, shape=shape, seconds=seconds, population=population
        )
        patient = 1000 * seed + index + 1
        site = list(_SITES_NS)[index % len(_SITES_NS)]
        run = f"Subject_{patient:03}/run1"
        with _new(folder / f"{run}_lite.mat").draft() as path:
            write_simulated_results(path, scan.lifetimes_ns + _SITES_NS[site], scan.light, scan.snr_db)
        with _new(folder / f"{run}.txt").draft() as path:
            write_simulated_positions(path, scan.places_px, _FIRST_FRAME_MS)
        with _new(folder / f"{run}_Labels.png").draft() as path:
            Image.fromarray(_mask(scan)).save(path)
        files = f"{run}.mat", f"{run}.txt", f"/{run}_Labels.png"
        rows.append([patient, 1, "Cavity", site, "All Training and Evaluation", *files, "AB"[index // 2 % 2]])
        on_patient()
    write_csv(_new(folder / "classes.csv"), ["class", "counts_as", "colour"], _CLASSES)
    write_csv(_new(folder / "runs.csv"), ["Simulated runs"], [[], _HEADER, *rows])
    return folder / "runs.csv"


def _mask(scan: CavityScan) -> np.ndarray:
    xy: Floats = (np.mgrid[: _MASK_SIZE[0], : _MASK_SIZE[1]].T.reshape(-1, 2) + 0.5) / _MASK_SIZE
    cancer = scan.visit.cavity.is_cancer(xy).reshape(_MASK_SIZE[::-1])
    classes = np.select([cancer, binary_dilation(cancer, iterations=_DYSPLASIA_CELLS)], [1, 2], 0)
    return np.array([list(bytes.fromhex(colour[1:])) for *_, colour in _CLASSES], np.uint8).take(
        classes, axis=0
    )


def _new(path: Path) -> Output:
    return Outputs("cohort").claim(path, irreplaceable)
