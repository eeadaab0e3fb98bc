"""The lab's position files: where the aiming beam was in each frame of its video.

They are read as ImageReconstruction.m and ImageReconstructionFLImBrushMC.m of its MATLAB tool read them.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from flimcart_kernel import SHOTS_PER_POINT, InputError
from flimcart_kernel.arrays import Floats
from flimcart_tools.files.lab.matlab import is_matlab, read_variables
from flimcart_tools.files.lab.scan import DEFAULT_RATE_HZ
from flimcart_tools.files.tables.spreadsheet import read_headless

HEIGHT_PX = 720  # of the lab's video, and of every place here

_COLUMNS = ("1", "2", "3", "4", "5", "x", "y", "8", "time")
_POINTS_A_FRAME = 4
_FEWEST_SHARED = 20  # places, to carry a scan from one frame to another by
_LEAST_SPREAD_PX = 10  # of those, as the standard deviation across their narrowest way
_STRAY_SHARE = 0.02  # of its finder's places, which may lie off the picture
_LONGEST_GAP_S = 0.25  # between frames; a hand can turn in this time


@dataclass(frozen=True, eq=False)
class Positions:
    frames_s: Floats  # of each row, since the first
    places_px: Floats  # NaN where the beam was not seen
    corrected: bool = False  # for motion, so that all are places in the reference frame
    caveats: tuple[str, ...] = ()

    def at(self, times_s: Floats) -> Floats:
        """[point, xy]: between two frames that show the beam, or else from the nearest frame if it does."""
        frames_s, firsts = np.unique(self.frames_s, return_index=True)
        places = self.places_px[firsts]
        after = np.searchsorted(frames_s, times_s).clip(1, len(frames_s) - 1)
        gap_s = frames_s[after] - frames_s[after - 1]
        share = (times_s - frames_s[after - 1]) / gap_s
        between = places[after - 1] + share[:, None] * (places[after] - places[after - 1])
        inside = (share >= 0) & (share <= 1) & (gap_s <= _LONGEST_GAP_S) & np.isfinite(between[:, 0])
        nearest = after - (share < 0.5)
        near = np.abs(times_s - frames_s[nearest]) <= min(np.median(np.diff(frames_s)), _LONGEST_GAP_S / 2)
        return np.where(inside[:, None], between, np.where(near[:, None], places[nearest], np.nan))


def read_positions(
    path: Path,
    refined: Path | None = None,
    height_px: int | None = None,
    reference_frame: int | None = None,
    *,
    corrected: bool = False,
) -> Positions:
    """`refined` is a `.mat` whose places replace the text file's. `height_px` is the video's, if known."""
    if is_matlab(path):
        raise InputError(f"{path}: it has no times: give it as the refined positions, beside the run's .txt")
    sheet = read_headless(path, _COLUMNS)
    x_px, y_px, times_ms = sheet.numbers("x", "y", "time", gaps=True)
    bad = np.flatnonzero(~(np.diff(times_ms, prepend=-np.inf) >= 0))
    if bad.size:
        raise sheet.row(bad[0]).error("its time, in column 9, is missing or earlier than the row before's")
    steps_ms = np.diff(np.unique(times_ms))
    if not steps_ms.size or not 2 <= np.median(steps_ms) <= 1000:
        raise InputError(f"{path}: column 9 does not step like the times of video frames, in ms")
    places_px = _seen(np.column_stack([x_px, y_px]))
    caveats = list[str]()
    if refined:
        variables = read_variables(refined)
        corrected |= "posmc" in variables
        places_px = _refined(refined, variables, reference_frame, caveats)
        if len(places_px) != len(times_ms):
            raise InputError(
                f"{refined}: it has {len(places_px)} rows, but {path} has {len(times_ms)}; "
                "give the two files of one run"
            )
    if np.isnan(places_px).all():
        raise InputError(
            f"{refined or path}: no row has a position{'' if refined else ' in columns 6 and 7'}"
        )
    y_px = places_px[np.isfinite(places_px[:, 1]), 1]
    # Motion may carry a corrected place out of the picture.
    if not corrected and np.mean(y_px > (height_px or HEIGHT_PX)) > _STRAY_SHARE:
        raise InputError(
            f"{refined or path}: its y reaches {y_px.max():.0f}, so its video is over "
            f"{height_px or HEIGHT_PX} px high: give that video, or scale the places to that height"
        )
    places_px *= HEIGHT_PX / (height_px or HEIGHT_PX)
    return Positions((times_ms - times_ms[0]) / 1000, places_px, corrected, tuple(caveats))


def write_simulated_positions(path: Path, places_px: Floats, first_ms: float = 0.0) -> None:
    """From each point's place, at the usual rates: a row for every fourth."""
    points = np.unique(np.r_[0 : len(places_px) : _POINTS_A_FRAME, len(places_px) - 1])
    rows = np.zeros((len(points), len(_COLUMNS)))
    rows[:, 5:7] = places_px[points]
    rows[:, 8] = first_ms + points * 1000 * SHOTS_PER_POINT / DEFAULT_RATE_HZ
    np.savetxt(path, rows, "%.2f", "\t")


def _refined(
    path: Path, variables: dict[str, Any], reference_frame: int | None, caveats: list[str]
) -> Floats:
    try:
        if "posmc" in variables:
            return _motion_corrected(variables["posmc"], reference_frame, caveats)
        if np.shape(variables.get("pos", ()))[1:] >= (8,):
            return _seen(variables["pos"][:, 6:8])
        return _seen(variables["posnew"][:, :2])
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{path}: it has no positions in pos(:,7:8), pos_new(:,1:2) or posMC") from error


def _motion_corrected(by_frame: Any, reference_frame: int | None, caveats: list[str]) -> Floats:
    """Cell i holds the places so far, as frame i shows them. Those that two cells share relate the frames."""
    cells = [by_frame] if isinstance(by_frame, np.ndarray) and by_frame.ndim == 2 else by_frame
    last = _without_origin(_seen(cells[-1]))
    if reference_frame in (None, len(cells)):
        return last
    theirs = _seen(cells[reference_frame - 1]) if reference_frame < len(cells) else last[:0]
    theirs = theirs[: len(last)]
    shared = np.flatnonzero(np.isfinite(theirs[:, 0] + last[: len(theirs), 0]))
    if len(theirs) == len(last):
        return np.where(np.isnan(last), np.nan, theirs)
    if len(shared) < _FEWEST_SHARED or np.linalg.eigvalsh(np.cov(last[shared].T))[0] < _LEAST_SPREAD_PX**2:
        caveats.append(
            f"posMC does not relate frame {reference_frame} to the last, so they are taken as alike"
        )
        return last
    terms = np.column_stack([last, np.ones(len(last))])
    return np.asarray(terms @ np.linalg.lstsq(terms[shared], theirs[shared])[0])


def _seen(places: Any) -> Floats:
    places_px = np.array(np.atleast_2d(places)[:, :2], float).reshape(-1, 2)
    places_px[~np.isfinite(places_px).all(axis=1) | (places_px == 0).all(axis=1)] = np.nan
    return places_px


def _without_origin(places_px: Floats) -> Floats:
    """Motion correction works in a crop, and moves each 0, 0 of an unseen beam to that crop's corner."""
    sums = places_px.sum(axis=1)
    lowest = sums == np.nanmin(sums, initial=np.inf)
    return np.where(lowest[:, None], np.nan, places_px) if lowest.sum() > 1 else places_px
