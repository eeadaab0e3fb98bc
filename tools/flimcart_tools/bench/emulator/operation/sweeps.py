"""The route that the emulated operator takes in each scan of a case."""

from functools import partial, reduce

import numpy as np

from flimcart_tools.bench.emulator.operation.scenario import Scenario
from flimcart_tools.bench.emulator.operation.surgery import Rescan
from flimcart_tools.simulation.hand.routes import CAVITY_RADII_PX, Area, Route, by_hand, spiral
from flimcart_tools.simulation.tissue import Cavity

_PASSES = 3  # a hand's different routes over one area, which later scans take in turn
_ROUTE_STREAM = 3  # with the seed, it chooses random numbers that nothing else draws
_AROUND_CUT_PX = 25.0
_ELSEWHERE_RADIUS_PX = 70.0


class Operator:
    """Every route is worked out beforehand, since the emulator has no time for it as a scan begins."""

    def __init__(self, scenario: Scenario, cavity: Cavity, swept: Area) -> None:
        self._scenario = scenario
        areas = {1: [swept]}
        for cut in sorted(scenario.cut, key=lambda cut: cut.before_scan):
            areas[cut.before_scan] = _areas_after(cut.rescan, cavity, swept)
        self._routes = {
            first_scan: [self._route(its_areas, first_scan + turn) for turn in range(_PASSES)]
            for first_scan, its_areas in areas.items()
        }

    def route(self, scan: int) -> Route:
        """The route of this scan. Scans count from 1."""
        first_scan = max(each for each in self._routes if each <= scan)
        return self._routes[first_scan][(scan - first_scan) % _PASSES]

    def _route(self, areas: list[Area], scan: int) -> Route:
        scenario = self._scenario
        if scenario.path:
            return _along_the_path(scenario)
        rng = np.random.default_rng([scenario.seed, _ROUTE_STREAM, scan])
        sweep = spiral if scenario.sweep == "spiral" else partial(by_hand, rng)
        return reduce(Route.then, [sweep(area, scenario.sweep_s, scenario.distance_mm) for area in areas])


def _along_the_path(scenario: Scenario) -> Route:
    rows = []
    for waypoint in scenario.path:
        distance_mm = scenario.distance_mm if waypoint.distance_mm is None else waypoint.distance_mm
        rows.append((waypoint.at_s, waypoint.x, waypoint.y, distance_mm))
    times_s, x, y, distances_mm = np.array(rows).T.copy()
    return Route(times_s, x, y, distances_mm)


def _areas_after(rescan: Rescan, cavity: Cavity, swept: Area) -> list[Area]:
    """The areas that the operator sweeps, in turn, once a cut has been made."""
    if rescan == "cavity" or cavity.patch is None:
        return [swept]
    patch_px = cavity.cancer_xy() * swept.frame
    middle = (patch_px.min(axis=0) + patch_px.max(axis=0)) / 2
    if rescan != "elsewhere":
        radii = np.minimum(np.ptp(patch_px, axis=0) / 2 + _AROUND_CUT_PX, CAVITY_RADII_PX)
        around_cut = Area(middle, radii, swept.frame)
        return [around_cut, swept] if rescan == "both" else [around_cut]
    far_side = -1 if middle[0] > swept.middle[0] else 1
    across_px = far_side * (CAVITY_RADII_PX[0] - 1.5 * _ELSEWHERE_RADIUS_PX)
    return [Area(swept.middle + np.array([across_px, 0]), np.full(2, _ELSEWHERE_RADIUS_PX), swept.frame)]
