"""Simulated scans of cavities as arrays, with their truth, for training and judging models.

A hand sweeps a patient's cavity, and each point gets the noise of a real one. A `KernelCart` then fires
waveforms through the kernel. With no cart, the kernel's noise and its limits on light are imitated, which is
fifty times quicker.
"""

from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from flimcart_kernel import Calibration, Kernel, Settings, fit_reflection
from flimcart_kernel.arrays import Floats
from flimcart_models.patients import CANCER, HEALTHY, UNLABELLED, LabelledScan, Patient, features_of
from flimcart_tools.simulation.detectors import parametric_calibration
from flimcart_tools.simulation.hand.point_noise import KERNEL_NOISE_NS, POINTS_PER_S, PointNoise
from flimcart_tools.simulation.hand.routes import WHOLE_CAVITY_S, Area, Route, by_hand, swept_radii_px
from flimcart_tools.simulation.patches import Patch, Shape
from flimcart_tools.simulation.pulses import Optics
from flimcart_tools.simulation.scans import FRAME_PX, PEAK_V, SimulatedCart
from flimcart_tools.simulation.tissue import FRAME_WIDTH_MM, Cavity, Population, Seen

Where = Literal["path", "hole", "start"]

SCAN_S = 65.0  # the paper's scans have 7,864 points on average
PATCH_WIDTHS_PX = (25, 350)
NO_PATCH: tuple[float, Shape] = (0.0, "round")
_PLACING_SD_PX = 2.0
_INTENSITY_PER_BRIGHTNESS = 0.133  # as the kernel reports it
_BEST_SNR_DB = 55.0  # while the gain can follow the light
_FULL_SNR_BRIGHTNESS = np.array([0.09, 0.025, 0.025])  # below this it cannot
_SATURATING_BRIGHTNESS = 20.0
_REFLECTION_POINTS = 100
_RIM_CORNERS = 48
_PATCH_WITHIN = 0.8  # of the cavity's radii, for its middle
_SHAPES: tuple[Shape, ...] = ("round", "strip", "round", "foci")
# Each use of a patient's seed has a stream of its own, so that one does not change another.
_HAND_STREAM = 3
_NOISE_STREAM = 4
_RESCAN_STREAM = 5
_PATCH_STREAM = 6


class Readings(NamedTuple):
    features_ns: Floats
    light: Floats
    snr_db: Floats


class KernelCart:
    """Measures points by firing their waveforms through the box's kernel."""

    def __init__(
        self,
        seed: int,
        calibration: Calibration | None = None,
        optics: Optics | None = None,
        peak_v: float = PEAK_V,
    ) -> None:
        self._cart = SimulatedCart(calibration or parametric_calibration(), optics or Optics(), seed, peak_v)
        anywhere = np.random.default_rng(seed).random((_REFLECTION_POINTS, 2))
        block = self._cart.measure(*Cavity(seed).seen(anywhere))
        self._kernel = Kernel(fit_reflection(self._cart.tables(Settings()), block.shots, block.control_v))

    def read(self, seen: Seen) -> Readings:
        results = [self._kernel.process_many(block.shots, block.control_v) for block in self._cart.scan(seen)]
        return Readings(
            features_ns=np.vstack([points.features_ns for points in results]),
            light=np.vstack([points.light for points in results]),
            snr_db=np.vstack([points.snr_db for points in results]),
        )


@dataclass(frozen=True, eq=False)
class Visit:
    """One patient on the table: the cavity, and who measures it from where."""

    seed: int
    cavity: Cavity
    population: Population
    camera_distance: float
    cart: KernelCart | None

    def pixels_of(self, xy: Floats) -> Floats:
        """Where the camera sees these tissue coordinates."""
        return np.asarray(((xy - 0.5) / self.camera_distance + 0.5) * FRAME_PX)

    def measure(self, route: Route, seconds: float, from_s: float = 0.0) -> dict[str, Any]:
        """The fields of a `CavityScan` that have a row for each point."""
        rng = np.random.default_rng([self.seed, _NOISE_STREAM, round(from_s * POINTS_PER_S)])
        times_s = np.arange(round(seconds * POINTS_PER_S)) / POINTS_PER_S
        xy = route.xy(times_s)
        seen = seen_along(self.cavity, route, times_s, PointNoise(rng, self.population.noise))
        readings = self.cart.read(seen) if self.cart else _imitate_kernel(seen, rng)
        return {
            "times_s": from_s + times_s,
            "places_px": self.pixels_of(xy) + rng.normal(0, _PLACING_SD_PX, xy.shape),
            **readings._asdict(),
            "is_cancer": self.cavity.is_cancer(xy),
            "film_mm": self.cavity.makeup(xy).film_mm,
        }


@dataclass(frozen=True, eq=False)
class CavityScan:
    """Every point of a scan. Features are NaN where the kernel gave none. Pixels are the camera's."""

    visit: Visit
    cavity_px: Floats  # the rim of what the operator meant to sweep
    times_s: Floats
    places_px: Floats
    features_ns: Floats
    light: Floats
    snr_db: Floats
    is_cancer: NDArray[np.bool_]
    film_mm: Floats

    @property
    def lifetimes_ns(self) -> Floats:
        return self.features_ns[:, -3:]

    @property
    def cancer_px(self) -> Floats:
        """An even grid of places on the patch, whether or not the probe passed them."""
        return self.visit.pixels_of(self.visit.cavity.cancer_xy())

    @property
    def px_per_mm(self) -> float:
        return float(FRAME_PX[0] / FRAME_WIDTH_MM / self.visit.camera_distance)

    def patient(self, name: str, *, cancer_labelled: bool = True) -> Patient:
        """The points that have lifetimes, with their true labels, to train on."""
        usable = ~np.isnan(self.features_ns[:, 0])
        cancer_label = CANCER if cancer_labelled else UNLABELLED
        labels = np.where(self.is_cancer, cancer_label, HEALTHY).astype(np.int8)
        scan = LabelledScan(
            self.features_ns[usable],
            labels[usable],
            self.light[usable],
            self.places_px[usable],
            has_shape=self.visit.cart is not None,
        )
        return Patient(name, (scan,))

    def rescanned(self, around_px: ArrayLike, radius_px: float, seconds: float) -> Self:
        """The scan with more points, from a hand that goes back over one place."""
        visit = self.visit
        frame_px = FRAME_PX.astype(float)
        middle = (around_px - frame_px / 2) * visit.camera_distance + frame_px / 2
        area = Area(middle, np.full(2, radius_px * visit.camera_distance), frame_px)
        route = by_hand(np.random.default_rng([visit.seed, _RESCAN_STREAM, len(self.times_s)]), area, seconds)
        more = visit.measure(route, seconds, len(self.times_s) / POINTS_PER_S)
        joined: dict[str, Any] = {name: np.concatenate([getattr(self, name), more[name]]) for name in more}
        return replace(self, **joined)


def simulate_scan(
    seed: int,
    patch_px: float = 0,
    *,
    shape: Shape = "round",
    where: Where = "path",
    camera_distance: float = 1.0,
    seconds: float = SCAN_S,
    population: Population | None = None,
    cart: KernelCart | None = None,
) -> CavityScan:
    """One patient's scan. A seed gives the same patient, hand and noise whatever the patch.

    `patch_px` is the width of a circle of the patch's area, with the camera at its usual distance; 0 is a
    clear cavity. Its middle is on the probe's path, in the largest hole, or at the scan's start.
    """
    population = population or Population()
    area, route = hand_sweep(seed, seconds)
    patch = place_patch(seed, area, route, patch_px, shape, where) if patch_px else None
    visit = Visit(seed, Cavity(seed, patch, population), population, camera_distance, cart)
    angles = np.linspace(0, 2 * np.pi, _RIM_CORNERS, endpoint=False)
    rim_px = area.middle + area.radii * np.column_stack([np.cos(angles), np.sin(angles)])
    return CavityScan(visit, visit.pixels_of(rim_px / FRAME_PX), **visit.measure(route, seconds))


def training_scans(
    first_seed: int, patients: int = 22, with_cancer: int = 3, **keys: Any
) -> list[CavityScan]:
    """A scan for each patient. The first `with_cancer` have a patch. `keys` are `simulate_scan`'s."""
    patches = cohort_patches(np.random.default_rng(first_seed), with_cancer, keys.get("seconds", SCAN_S))
    patches += [NO_PATCH] * (patients - with_cancer)
    return [
        simulate_scan(first_seed + index, width_px, shape=shape, **keys)
        for index, (width_px, shape) in enumerate(patches)
    ]


def cohort_patches(rng: np.random.Generator, count: int, seconds: float) -> list[tuple[float, Shape]]:
    """Widths spread over the whole range, the largest first, and shapes in turn.

    They shrink with a sweep that is too short for the whole cavity. On average they are a tenth of a scan,
    as the paper's were.
    """
    ranks = (np.arange(count)[::-1] + rng.random(count)) / max(count, 1)
    shrink = min(np.sqrt(seconds / WHOLE_CAVITY_S), 1)
    widths_px = np.interp(ranks, (0, 1), (PATCH_WIDTHS_PX[0], PATCH_WIDTHS_PX[1] * shrink))
    return list(zip(widths_px.tolist(), cycle(_SHAPES)))


def hand_sweep(seed: int, seconds: float) -> tuple[Area, Route]:
    """The part of the cavity that a hand covers in this time, and its route."""
    area = Area(FRAME_PX / 2, swept_radii_px(seconds), FRAME_PX.astype(float))
    return area, by_hand(np.random.default_rng([seed, _HAND_STREAM]), area, seconds)


def place_patch(seed: int, area: Area, route: Route, width_px: float, shape: Shape, where: Where) -> Patch:
    """A patch at a random place on the route, in its largest hole, or at its start."""
    rng = np.random.default_rng([seed, _PATCH_STREAM])
    path_px = np.column_stack([route.x, route.y]) * area.frame
    # Even over the area, and not over time, so that a patch is no likelier where the hand lingered.
    inner = np.sqrt(rng.random(2000)) * np.exp(2j * np.pi * rng.random(2000)) * _PATCH_WITHIN
    places_px = area.middle + area.radii * np.column_stack([inner.real, inner.imag])
    from_path_px, nearest = KDTree(path_px).query(places_px)
    middles_px = {"path": path_px[nearest[0]], "hole": places_px[from_path_px.argmax()], "start": path_px[0]}
    x, y = (middles_px[where] / area.frame).tolist()
    return Patch(x, y, width_px / 2 / area.frame[0], shape=shape)


def seen_along(cavity: Cavity, route: Route, times_s: Floats, noise: PointNoise) -> Seen:
    """What the probe sees at each time, with its noise, and dimmed by its distance."""
    seen = cavity.seen(route.xy(times_s))
    lifetimes_ns, brightness = noise.added(times_s, seen.lifetimes_ns, seen.brightness)
    return Seen(lifetimes_ns, brightness / route.spread(times_s)[:, None] ** 2, seen.fast_fraction)


def _imitate_kernel(seen: Seen, rng: np.random.Generator) -> Readings:
    """About what the kernel would give, with its noise and its limits on light."""
    lifetimes_ns = seen.lifetimes_ns + rng.normal(0, KERNEL_NOISE_NS, seen.lifetimes_ns.shape)
    snr_db = _BEST_SNR_DB + 20 * np.log10(np.minimum(seen.brightness / _FULL_SNR_BRIGHTNESS, 1))
    unusable = (snr_db < Settings.min_snr_db) | (seen.brightness > _SATURATING_BRIGHTNESS)
    lifetimes_ns[unusable.any(axis=1)] = np.nan
    return Readings(features_of(lifetimes_ns), _INTENSITY_PER_BRIGHTNESS * seen.brightness, snr_db)
