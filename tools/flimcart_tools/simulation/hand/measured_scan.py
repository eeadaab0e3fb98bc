"""A measured scan, as tissue and a hand for the emulator to play."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from flimcart_kernel import InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.simulation.hand.point_noise import POINTS_PER_S
from flimcart_tools.simulation.hand.routes import WORKING_DISTANCE_MM, Route
from flimcart_tools.simulation.tissue import FAST_FRACTION, HEALTHY_LIGHT, SHORTEST_NS, Seen

if TYPE_CHECKING:
    from flimcart_tools.files.tables.points_table import PointsTable

LONGEST_S = 3600
_CHANNELS = 3
_MEDIAN_BRIGHTNESS = 1.2  # carts' units of light differ, so a table's are scaled to ours
_LONGEST_NS = 30.0
# A place this far from the median of so many rows is the beam finder's mistake.
_JUMP_PX = 60.0
_JUMP_ROWS = 7
_BRIDGED_S = 0.15  # from a true place: the hand cannot have gone far


class MeasuredScan:
    """Times are seconds from the scan's start. The cart takes more points than most tables have rows.

    Each point has the nearest row's lifetimes. Light and places are interpolated, as a hand moves smoothly.
    A row with no lifetimes gives no light, and where a row has no true place the beam is out of sight.
    """

    def __init__(self, path: Path, frame_px: tuple[int, int]) -> None:
        from flimcart_tools.files.tables.points_table import read_points_table  # polars needs AVX2

        table = read_points_table(path)
        self._times_s = playing_times_s(table)
        assert table.places_px is not None
        self.seconds = float(self._times_s[-1])
        self._lit = table.status == "ok"
        self._lifetimes_ns = np.nan_to_num(table.lifetimes_ns, nan=1.0).clip(SHORTEST_NS, _LONGEST_NS)
        light = np.tile(HEALTHY_LIGHT, (table.points, 1)) if table.intensities is None else table.intensities
        self._lit &= (light > 0).all(axis=1)
        self._placed = _true_places(table.places_px, frame_px)
        if not (self._lit & self._placed).any():
            raise InputError(f"{path}: none of its points has both lifetimes and a place in the picture")
        self._lit_s = self._times_s[self._lit]
        brightness = light[self._lit] * _MEDIAN_BRIGHTNESS / np.median(light[self._lit, 1])
        self._log_light = np.log(brightness).T.copy()  # [channel, row]
        x, y = ((table.places_px[self._placed] + 0.5) / frame_px).T.copy()
        self.route = Route(self._times_s[self._placed], x, y, np.full(len(x), WORKING_DISTANCE_MM))
        # A photograph often shows the real beam where the scan began, and that would hide ours in warm-up.
        self.before_scan = Route.resting(WORKING_DISTANCE_MM, float(np.median(x)), float(np.median(y)))

    def seen(self, times_s: Floats) -> Seen:
        """What the probe sees at each time. A table has no decays, so their shape is simulated tissue's."""
        rows = rows_at(self._times_s, times_s)
        log_light = [np.interp(times_s, self._lit_s, channel) for channel in self._log_light]
        light = np.exp(np.column_stack(log_light))
        lit = self._lit[rows] & (times_s <= self.seconds)
        light[~lit] = 0
        return Seen(self._lifetimes_ns[rows], light, np.full(light.shape, FAST_FRACTION))

    def shows_beam(self, time_s: float) -> bool:
        """Whether the beam is in sight. It stays so across a single false place."""
        known_s = self.route.times_s
        return bool(np.abs(known_s - np.clip(time_s, known_s[0], known_s[-1])).min() < _BRIDGED_S)


def _require_playable(table: "PointsTable") -> None:
    if table.channels != _CHANNELS:
        raise InputError(
            f"{table.path}: it has {table.channels} channels, and the emulator plays {_CHANNELS}"
        )
    if table.places_px is None:
        raise InputError(f"{table.path}: it needs x_px and y_px, for the hand's path")
    if len(set(table.scans.tolist())) > 1:
        raise InputError(f"{table.path}: it holds several scans; give a table of one")
    if table.points < _JUMP_ROWS:
        raise InputError(f"{table.path}: it has only {table.points} points")


def rows_at(row_times_s: Floats, times_s: Floats) -> NDArray[np.intp]:
    """The row that plays at each time."""
    return np.asarray(np.searchsorted((row_times_s[1:] + row_times_s[:-1]) / 2, times_s))


def playing_times_s(table: "PointsTable") -> Floats:
    """When each row plays, from 0. A table with no times is taken to have our own rate.

    Raises:
        InputError: if the emulator cannot play the table.
    """
    _require_playable(table)
    timed = np.flatnonzero(~np.isnan(table.times_s))
    times_s = np.arange(table.points) / POINTS_PER_S
    if len(timed) > 1:
        times_s = np.interp(np.arange(table.points), timed, table.times_s[timed]) - table.times_s[timed[0]]
    if (np.diff(times_s) < 0).any() or times_s[-1] == 0:
        raise InputError(f"{table.path}: its time_s must rise from row to row")
    if times_s[-1] > LONGEST_S:
        raise InputError(f"{table.path}: it lasts {times_s[-1]:.0f} s, past the limit of {LONGEST_S} s")
    return np.asarray(times_s)


def _true_places(places_px: Floats, frame_px: tuple[int, int]) -> NDArray[np.bool_]:
    """Whether each place is in the picture, and is not where a beam finder leapt for a frame or two."""
    inside = np.asarray(((places_px >= 0) & (places_px < frame_px)).all(axis=1))
    inside_px = places_px[inside]
    usual_px = median_filter(inside_px, size=(_JUMP_ROWS, 1), mode="nearest")
    is_true = np.zeros(len(places_px), bool)
    is_true[inside] = np.linalg.norm(inside_px - usual_px, axis=1) < _JUMP_PX
    return is_true
