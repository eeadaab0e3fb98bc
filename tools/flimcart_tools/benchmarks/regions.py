"""How often the region search finds a small patch, and how often it leaves a clear cavity clear."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from flimcart.drawing.overlay import Overlay
from flimcart.mapping.regions import Region
from flimcart_kernel import Kernel, Model, Settings, fit_reflection
from flimcart_kernel.arrays import Floats
from flimcart_tools.demo_model import DEMO_MODEL_PATH
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import SimulatedCart, sweep
from flimcart_tools.simulation.tissue import CAUTERY_FRACTION, Cavity, Patch

SIZE = (1280, 720)
PATCH_PX = 60
POINTS = 5400  # 45 s, in rows 24 px apart
FIRST_SEED = 5000  # clear of the patients that the model was trained on and the search was tuned on


def measure_regions(cavities: int, points: int = POINTS) -> dict[str, float]:
    """Simulated patients through the kernel and the demo's model, each with and without patch and cautery."""
    cart, xy = SimulatedCart(parametric_calibration(), Optics(), FIRST_SEED), sweep(points)
    block = next(cart.scan(Cavity(FIRST_SEED), xy))
    tables = fit_reflection(cart.tables(Settings()), block.shots, block.control_v)
    kernel = Kernel(tables, Model.load(DEMO_MODEL_PATH), simulated_input=True)

    def rescan(scan: Floats, cavity: Cavity, changed: NDArray[np.bool_]) -> Floats:
        """Rows of score and lifetimes, measured again only where this cavity differs from the last."""
        scan = scan.copy()
        results = [kernel.process_many(each.shots, each.control_v) for each in cart.scan(cavity, xy[changed])]
        if results:
            scan[changed] = np.vstack([np.column_stack([each.score, each.lifetimes_ns]) for each in results])
        return scan

    def regions(scan: Floats) -> list[Region]:
        overlay = Overlay()
        for position, (score, *lifetimes_ns) in zip(xy * SIZE, scan, strict=True):
            overlay.add(position, score, lifetimes_ns)
        return overlay.regions()

    outcomes = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + cavities):
        x, y = np.random.default_rng(seed).uniform(0.2, 0.8, 2)
        patch = Patch(x, y, PATCH_PX / 2 / SIZE[0])
        clear: Floats = np.zeros((points, 4))
        for name, cautery in (("without_cautery", 0.0), ("with_cautery", CAUTERY_FRACTION)):
            cavity, with_patch = Cavity(seed, None, cautery), Cavity(seed, patch, cautery)
            clear = rescan(clear, cavity, cavity.is_cautery(xy) if cautery else np.ones(points, bool))
            found = regions(rescan(clear, with_patch, with_patch.is_cancer(xy)))
            misses_px = [np.hypot(*np.subtract(each.centre, np.multiply((x, y), SIZE))) for each in found]
            outcomes[f"patch_found_{name}"].append(min(misses_px, default=np.inf) < PATCH_PX / 2)
            outcomes[f"clear_with_no_region_{name}"].append(not regions(clear))
    return {name: float(np.mean(values)) for name, values in outcomes.items()}
