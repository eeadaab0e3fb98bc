"""A simulated archive, laid out as the lab's is: a run list, results, position files and masks."""

from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from scipy.ndimage import binary_dilation

from flimcart_tools.files.lab.positions import write_simulated_positions
from flimcart_tools.files.lab.results import write_simulated_results
from flimcart_tools.files.writing.tables import write_csv
from flimcart_tools.simulation.cohorts.cavity_scans import NO_PATCH, CavityScan, cohort_patches, simulate_scan
from flimcart_tools.simulation.cohorts.lab_files import new_file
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
_PATIENTS_A_SEED = 1000  # so that archives of different seeds name no patient alike
_HEADER = (
    "Patient",
    "Run",
    "Scan Context",
    "Anatomy",
    "Include in Analysis",
    "Deconvolution File",
    "Text File",
    "Annotation File",
    "Surgeon",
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
    """Writes `points` for each patient, and returns the path of the run list, which is written last.

    The first `with_cancer` patients have a patch. Sites and surgeons take turns.
    """
    rng = np.random.default_rng(seed)
    seconds = points / POINTS_PER_S
    patches = cohort_patches(rng, with_cancer, seconds) + [NO_PATCH] * (patients - with_cancer)
    sites = cycle(_SITES_NS)
    surgeons = cycle("AABB")
    rows = []
    for index, (width_px, shape) in enumerate(patches):
        scan_seed = int(rng.integers(2**32))
        scan = simulate_scan(scan_seed, width_px, shape=shape, seconds=seconds, population=population)
        patient = _PATIENTS_A_SEED * seed + index + 1
        site = next(sites)
        run = f"Subject_{patient:03}/run1"
        with new_file(folder / f"{run}_lite.mat").draft() as path:
            write_simulated_results(path, scan.lifetimes_ns + _SITES_NS[site], scan.light, scan.snr_db)
        with new_file(folder / f"{run}.txt").draft() as path:
            write_simulated_positions(path, scan.places_px, _FIRST_FRAME_MS)
        with new_file(folder / f"{run}_Labels.png").draft() as path:
            Image.fromarray(_mask(scan)).save(path)
        files = f"{run}.mat", f"{run}.txt", f"/{run}_Labels.png"
        rows.append([patient, 1, "Cavity", site, "All Training and Evaluation", *files, next(surgeons)])
        on_patient()
    write_csv(new_file(folder / "classes.csv"), ["class", "counts_as", "colour"], _CLASSES)
    # As in the lab's own list, a title and an empty row come before the header.
    write_csv(new_file(folder / "runs.csv"), ["Simulated runs"], [[], _HEADER, *rows])
    return folder / "runs.csv"


def _mask(scan: CavityScan) -> np.ndarray:
    """An RGB picture of the whole frame, in the classes' colours."""
    width, height = _MASK_SIZE
    xy = (np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5) / _MASK_SIZE
    cancer = scan.visit.cavity.is_cancer(xy)
    benign, carcinoma, dysplasia = (ImageColor.getrgb(colour) for _, _, colour in _CLASSES)
    mask = np.full((height, width, 3), benign, np.uint8)
    mask[binary_dilation(cancer, iterations=_DYSPLASIA_CELLS)] = dysplasia
    mask[cancer] = carcinoma
    return mask
